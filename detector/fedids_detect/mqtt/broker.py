"""Parses the URL of a broker and a topic: mqtt://HOST:PORT/TOPIC or mqtts://USER@HOST:PORT/TOPIC."""

import os
import ssl
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fedids.errors import InputError, error_context

PASSWORD_VARIABLE = "FEDIDS_MQTT_PASSWORD"
_DEFAULT_PORT = 1883
_DEFAULT_TLS_PORT = 8883
_HOW_TO_WRITE = "write a broker as mqtt://HOST:PORT/TOPIC"


class Broker:
    """Where and how to connect.

    Attributes:
        host: A name or an address.
        port: The TCP port.
        topic: It may have wildcards.
        name: The URL without its user, for messages.
        user: Empty for none.
        password: From the environment, and only with a user.
        tls: The settings for mqtts://, or None.
    """

    def __init__(self, url: str, authority: Path | None) -> None:
        """Parse a URL. A TLS broker's certificate must come from `authority`, or else from one that the system trusts.

        Raises:
            InputError: If the URL is malformed or holds a password, or the authority's file cannot be read.
        """
        try:
            parts = urlsplit(url, allow_fragments=False)  # A topic's # is a wildcard.
            port = parts.port
        except ValueError as error:
            raise InputError(_HOW_TO_WRITE) from error
        uses_tls = parts.scheme == "mqtts"
        self.host = parts.hostname or ""
        self.port = port or (_DEFAULT_TLS_PORT if uses_tls else _DEFAULT_PORT)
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
            self.tls = _tls_context(authority) if uses_tls else None

    @staticmethod
    def is_named_by(name: str) -> bool:
        """Whether an input or output, as the user wrote it, is a broker's URL."""
        return name.startswith(("mqtt://", "mqtts://"))


def _tls_context(authority: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority)
    # From 3.13 on, Python would refuse an authority made with a plain `openssl req -x509`, which has no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
