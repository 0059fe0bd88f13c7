"""A broker and a topic, named as mqtt://HOST:PORT/TOPIC or mqtts://USER@HOST:PORT/TOPIC."""

import os
import ssl
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fedids.errors import InputError, error_context

PASSWORD_VARIABLE = "FEDIDS_MQTT_PASSWORD"
_HOW_TO_WRITE = "write a broker as mqtt://HOST:PORT/TOPIC"


class Broker:
    def __init__(self, url: str, authority: Path | None) -> None:
        try:
            parts = urlsplit(url, allow_fragments=False)  # A topic's # is a wildcard.
            port = parts.port
        except ValueError as error:
            raise InputError(_HOW_TO_WRITE) from error
        is_secure = parts.scheme == "mqtts"
        self.host = parts.hostname or ""
        self.port = port or (8883 if is_secure else 1883)
        self.topic = unquote(parts.path.removeprefix("/"))
        self.name = f"{parts.scheme}://{self.host}:{self.port}/{self.topic}"
        if parts.password:
            raise InputError(
                f"{self.name}: other users can see a command line; put the password in {PASSWORD_VARIABLE}"
            )
        if not self.host or not self.topic:
            raise InputError(_HOW_TO_WRITE)
        self.user = unquote(parts.username or "")
        self.password = os.environ.get(PASSWORD_VARIABLE) if self.user else None
        with error_context(authority or self.name):
            self.tls = _tls_context(authority) if is_secure else None

    @staticmethod
    def is_named_by(name: str) -> bool:
        return name.startswith(("mqtt://", "mqtts://"))


def _tls_context(authority: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority)
    # From 3.13 on, Python would refuse an authority made with a plain `openssl req -x509`, which has no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
