"""A connection to an MQTT broker, named as mqtt://HOST:PORT/TOPIC or mqtts://USER@HOST:PORT/TOPIC."""

import os
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from fedids.errors import InputError, naming

PASSWORD_VARIABLE = "FEDIDS_MQTT_PASSWORD"
_ANSWER_S = 10


class Broker:
    def __init__(self, url: str, authority: Path | None) -> None:
        try:
            parts = urlsplit(url, allow_fragments=False)  # A topic's # is a wildcard.
            self._host, port = parts.hostname or "", parts.port
        except ValueError as error:
            raise InputError("write a broker as mqtt://HOST:PORT/TOPIC") from error
        self._is_secure, self._user, self._authority = parts.scheme == "mqtts", parts.username, authority
        self._port, self.topic = port or (8883 if self._is_secure else 1883), unquote(parts.path.removeprefix("/"))
        self.name = f"{parts.scheme}://{self._host}:{self._port}/{self.topic}"
        self.problem: str | None = None
        if parts.password:
            raise InputError(
                f"{self.name}: other users can see a command line; put the password in {PASSWORD_VARIABLE}"
            )
        if not self._host or not self.topic:
            raise InputError("write a broker as mqtt://HOST:PORT/TOPIC")

    @staticmethod
    def is_named_by(name: str) -> bool:
        return name.startswith(("mqtt://", "mqtts://"))

    def client(self, session: str) -> mqtt.Client:
        """With a session's name, the broker keeps its messages while the client is away."""
        client = mqtt.Client(CallbackAPIVersion.VERSION2, session, clean_session=not session, manual_ack=True)
        client.reconnect_delay_set(1, 5)
        client.on_socket_open = _without_delay
        if self._user:
            client.username_pw_set(unquote(self._user), os.environ.get(PASSWORD_VARIABLE))
        if self._is_secure:
            with naming(self._authority or self.name):
                client.tls_set_context(ssl.create_default_context(cafile=self._authority))
        return client

    def connect(self, client: mqtt.Client, on_connected: Callable[[], object] = lambda: None) -> None:
        """The first connection must succeed, so that a wrong address shows at once. Later ones are tried for ever."""
        answered = threading.Event()

        def connected(_: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
            self.problem = f"{self.name}: the broker refused: {reason}" if reason.is_failure else None
            if not self.problem:
                on_connected()
            answered.set()

        def disconnected(*_: Any) -> None:
            self.problem = self.problem or f"{self.name}: the broker is not connected"

        client.on_connect, client.on_disconnect = connected, disconnected
        with naming(self.name):
            client.connect(self._host, self._port, keepalive=30)
        client.loop_start()
        if not answered.wait(_ANSWER_S) or self.problem:
            client.loop_stop()
            raise InputError(self.problem or f"{self.name}: the broker does not answer")


def _without_delay(_: Any, __: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
