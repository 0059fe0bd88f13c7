"""All that the sites' port lets through to the SuperLink."""

import logging
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from fedids.limits import MAX_MESSAGE_BYTES
from fedids_certs.authority import Authority
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.transport import paths
from fedids_protocol.transport.superlink import EmbeddedSuperLink, caller_key

_MAX_BYTES = {paths.ACTIVATE: 4096, paths.HEARTBEAT: 4096, paths.POLL: 4096, paths.REPLY: MAX_MESSAGE_BYTES}
_HOLD_POLL_S = 5
_REPEAT_COMPLAINT_S = 60

log = logging.getLogger("fedids")


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class AuthMiddleware:
    """An ASGI app. Flower's Control and Runtime APIs have no authentication, and are served nowhere."""

    def __init__(self, superlink: EmbeddedSuperLink, authority: Authority, clock: Clock = SYSTEM_CLOCK) -> None:
        self._superlink, self.clock = superlink, clock
        self.roster = authority.roster()
        self.last_seen: dict[str, float] = {}  # Login key: time by `clock`.
        self.is_closing = False
        self._complaints: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            node = self._admit(scope)
        except RefusedError as refusal:
            self._complain(str(refusal))
            await PlainTextResponse(str(refusal), refusal.status, {"connection": "close"})(scope, receive, send)
            return
        if scope["path"] == paths.ACTIVATE:
            self._superlink.before_activation(node)
        elif scope["path"] == paths.POLL:
            until = self.clock.monotonic() + _HOLD_POLL_S
            while not (self._superlink.awaits(node) or self.is_closing) and self.clock.monotonic() < until:
                await self.clock.sleep_async(0.01)
            self._superlink.before_poll(node)
        else:
            self._superlink.keep_alive()

        async def answer(event: Message) -> None:
            if scope["path"] == paths.REPLY:  # Before the site hears of it, or its next poll gets the same question.
                self._superlink.after_reply(node)
            await send(event)

        await self._superlink.app(scope, receive, answer)

    def _admit(self, scope: Scope) -> int:
        """The caller's node. All is judged from the headers, before a byte of the body is read."""
        # The whole path as it was sent: a prefix would let /v1/fleet/../control through.
        path, headers = scope["raw_path"].decode("latin-1"), Headers(scope=scope)
        if scope.get("method") != "POST" or path not in _MAX_BYTES:
            raise RefusedError(HTTPStatus.NOT_FOUND, "this port serves only the Fleet API")
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdigit() or int(length) > _MAX_BYTES[path]:
            cause = f"a message is oversized or has no length; the limit is {_MAX_BYTES[path]:,} bytes"
            raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
        try:
            key = caller_key(headers)
        except ProtocolError as error:
            raise RefusedError(HTTPStatus.UNAUTHORIZED, str(error)) from error
        for site in self.roster.revoked:
            if site.login_key == key:
                raise RefusedError(HTTPStatus.GONE, f"the key of {site.name} has been revoked")
        if not any(site.login_key == key for site in self.roster.sites):
            raise RefusedError(HTTPStatus.FORBIDDEN, "unknown key: the site has not been admitted")
        self.last_seen[key], node = self.clock.monotonic(), self._superlink.node(key)
        if path == paths.REPLY and not self._superlink.awaits(node):
            raise RefusedError(HTTPStatus.CONFLICT, "a reply came after its question was withdrawn")
        return node

    def _complain(self, cause: str) -> None:
        if self.clock.monotonic() > self._complaints.get(cause, 0):
            self._complaints[cause] = self.clock.monotonic() + _REPEAT_COMPLAINT_S
            log.info("Refused a call: %s.", cause)
