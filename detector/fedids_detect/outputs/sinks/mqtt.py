"""A sink that publishes each alert to an MQTT topic, at QoS 1."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from fedids.errors import InputError
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.client import Client, RefusedError
from fedids_detect.outputs.sinks.base import AlertLine, Sink, shorten

log = logging.getLogger("fedids")


class MqttSink(Sink):
    """A topic on a broker. After any failure, the next use connects again."""

    def __init__(self, broker: Broker, *, must_be_up: bool) -> None:
        """Connect. It raises InputError for a wrong setting, and with `must_be_up` also for a broker that is down."""
        if "#" in broker.topic or "+" in broker.topic:
            raise InputError(f"{broker.name}: alerts need a topic without wildcards")
        self._broker = broker
        self._client: Client | None = None
        self._had_no_subscriber = False
        try:
            self._client = Client(broker)
        except OSError as error:
            is_wrong_setting = isinstance(error, RefusedError | ssl.SSLCertVerificationError)
            if must_be_up or is_wrong_setting:
                raise InputError(self._describe(error)) from error

    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        """Publish the alerts, and wait until the broker has accepted them all."""
        with self._connected() as client:
            client.publish(self._broker.topic, [shorten(line.content) for line in lines])
        # They are not sent again, since a broker's own rules may have passed them on.
        if client.has_no_subscriber and not self._had_no_subscriber:
            log.warning("%s: the broker has taken alerts, but nobody is subscribed to them.", self._broker.name)
        self._had_no_subscriber = client.has_no_subscriber

    def check(self) -> None:
        """Keep the connection alive, and raise OSError if the broker has gone."""
        with self._connected() as client:
            client.receive(wait_s=0)

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        """A client, which is dropped if the block fails."""
        try:
            self._client = self._client or Client(self._broker)
            yield self._client
        except OSError as error:
            if self._client:
                self._client.close()
            self._client = None
            raise OSError(self._describe(error)) from error

    def _describe(self, error: OSError) -> str:
        return f"{self._broker.name}: {error.strerror or error}"
