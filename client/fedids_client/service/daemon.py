"""`fedids site run`: one warm process that dials out, and runs only its installed ClientApp."""

import logging
import threading
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import httpx

from fedids.errors import InputError
from fedids_certs.documents import IdentityError
from fedids_certs.site import SiteIdentity
from fedids_client.app import client_app, refusal
from fedids_client.policy import audit
from fedids_client.policy.site_policy import Policy
from fedids_client.service.message_handler import SiteMessageHandler
from fedids_client.state.daemon_state import ConnectionStatus
from fedids_networks.threads import one_thread
from fedids_protocol import messages
from fedids_protocol import transport as flower
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.transport.fleet import Fleet, LinkError

_BEAT_S = 2
_ENVELOPE_BYTES = 4096
_LONGEST_PAUSE_S = 5

log = logging.getLogger("fedids")


class SiteDaemon:
    def __init__(
        self, folder: Path, clock: Clock = SYSTEM_CLOCK, http_transport: httpx.BaseTransport | None = None
    ) -> None:
        identity, max_bytes = SiteIdentity(folder), int(Policy.read(folder).limits.max_message_mb * 1e6)
        self._folder, self._clock, self._address = folder, clock, identity.invitation.address
        self._fleet = Fleet(
            self._address,
            identity.invitation.authority,
            identity.login_key,
            max_bytes + _ENVELOPE_BYTES,
            http_transport,
        )
        self._message_handler = SiteMessageHandler(folder, identity, max_bytes, clock)
        self._handlers = self._message_handler.handlers()
        self._app = client_app(self._handlers, _log_refusal)
        self._connection: ConnectionStatus | None = None
        self._last_answer = ("", b"")

    @one_thread()
    def run(self) -> None:
        """Until the process is stopped, or the site is revoked."""
        threading.Thread(target=self.send_heartbeats, daemon=True).start()
        self.answer_messages()

    def answer_messages(self) -> None:
        """It connects again whenever the link breaks."""
        pause_s = 0.0
        while True:
            try:
                self._fleet.activate()
                while True:
                    self._note(True, f"Connected to {self._address}.")
                    if message := self._fleet.receive():
                        self._fleet.send(self._reply(message))
                    self._message_handler.look_at_data()
                    pause_s = 0.0
            except LinkError as error:
                if error.status == HTTPStatus.GONE:
                    raise ProtocolError(str(error)) from error
                self._note(False, f"Not connected, and trying again: {error}.")
                self._message_handler.look_at_data()
                self._clock.sleep(pause_s := min(_LONGEST_PAUSE_S, pause_s + 0.25))

    def _reply(self, message: flower.Message) -> flower.Message:
        """A message that comes again, because its reply was lost, gets the very same bytes."""
        kind, message_id = message.metadata.message_type, message.metadata.message_id
        start = self._clock.monotonic()
        if message_id != self._last_answer[0]:
            if kind in self._handlers:
                context = flower.context_for(message.metadata.run_id, self._fleet.node_id)
                self._last_answer = message_id, flower.blob_of(self._app(message, context))
            else:
                _log_refusal(error := ProtocolError("a message is malformed (its type is unknown)"))
                self._last_answer = message_id, messages.pack(refusal(error))
        asked = b""
        with suppress(ProtocolError):
            asked = flower.blob_of(message)
        audit.record(self._folder, kind, asked, self._last_answer[1], self._clock.monotonic() - start)
        return flower.Message(flower.carrying(self._last_answer[1]), reply_to=message)

    def send_heartbeats(self) -> None:
        """So that the coordinator can tell a site that computes from one that has gone."""
        while True:
            self._clock.sleep(_BEAT_S)
            if self._connection and self._connection.is_connected:
                with suppress(LinkError):
                    self._fleet.beat()

    def _note(self, is_connected: bool, line: str) -> None:
        if (connection := ConnectionStatus(is_connected=is_connected, line=line)) != self._connection:
            self._connection = connection
            log.info("%s", line)
            connection.write(self._folder / "connection.json")


def _log_refusal(error: Exception) -> None:
    is_explained = isinstance(error, ProtocolError | InputError | IdentityError)
    log.info("Refused the coordinator: %s.", error, exc_info=None if is_explained else error)
