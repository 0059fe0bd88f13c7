"""Alerts to an MQTT topic."""

import logging
import ssl
from collections.abc import Callable

from fedids.errors import InputError
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.client import Client, RefusedError
from fedids_detect.outputs.sinks.base import Lines, Sink, shortened

log = logging.getLogger("fedids")


class MqttSink(Sink):
    def __init__(self, broker: Broker, *, must_be_up: bool) -> None:
        if set(broker.topic) & set("#+"):
            raise InputError(f"{broker.name}: alerts need a topic without wildcards")
        self._broker = broker
        self._client: Client | None = None
        self._is_unheard = False
        try:
            self._client = Client(broker)
        except OSError as error:
            is_wrong_setting = isinstance(error, RefusedError | ssl.SSLCertVerificationError)
            if must_be_up or is_wrong_setting:
                raise InputError(self._named(error)) from error

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        payloads = [shortened(line) for _, line in lines]
        self._use(lambda client: client.publish(self._broker.topic, payloads))
        was_unheard, self._is_unheard = self._is_unheard, bool(self._client and self._client.is_unheard)
        # They are not sent again, since a broker's own rules may have passed them on.
        if self._is_unheard and not was_unheard:
            log.warning("%s: the broker has taken alerts, but nobody is subscribed to them.", self._broker.name)

    def check(self) -> None:
        self._use(lambda client: client.receive(0))

    def _use(self, action: Callable[[Client], object]) -> None:
        try:
            self._client = self._client or Client(self._broker)
            action(self._client)
        except OSError as error:
            if self._client:
                self._client.close()
            self._client = None
            raise OSError(self._named(error)) from error

    def _named(self, error: OSError) -> str:
        return f"{self._broker.name}: {error.strerror or error}"
