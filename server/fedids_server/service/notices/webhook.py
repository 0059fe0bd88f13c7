"""Posting notices to a chat tool, or to any other receiver of JSON."""

import html
import logging
import time
from http import HTTPStatus
from typing import Any

import httpx

from fedids.errors import InputError
from fedids.parsing.times import DAY_S
from fedids_protocol import proxies
from fedids_server.service.notices.notice_log import Notice, NoticeLog

_TIMEOUT_S = 5
_TEMPORARY_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_MAX_PORT = 65535

log = logging.getLogger("fedids")


class Webhook:
    """A receiver of notices. Its address is often a secret, so no message shows it, or an error that might hold it."""

    def __init__(self, address: str) -> None:
        if not _is_web_address(address):
            raise InputError("--webhook: give an address that begins with https:// or http://, and names a host")
        self._address = address
        self._client = httpx.Client(transport=proxies.transport_to(address), timeout=_TIMEOUT_S)

    def post_waiting(self, notices: NoticeLog) -> None:
        """Post each notice that is waiting. One that fails holds back no other, and may be tried again for a day."""
        waiting = notices.unposted()
        for position, notice in enumerate(waiting):
            try:
                response = self._client.post(self._address, json=_payload(notice))
            except proxies.FAILURES as error:
                for unsent in waiting[position:]:  # Each would only wait for its own time-out.
                    _record_failure(notices, unsent, f"it cannot be reached ({type(error).__name__})", may_pass=True)
                return
            if response.is_success:
                notices.mark_posted(notice)
            else:
                failure = f"it answered with HTTP status {response.status_code}"
                may_pass = response.is_server_error or response.status_code in _TEMPORARY_REFUSALS
                _record_failure(notices, notice, failure, may_pass=may_pass)


def _record_failure(notices: NoticeLog, notice: Notice, failure: str, *, may_pass: bool) -> None:
    is_given_up = not may_pass or time.time() > notice.time_s + DAY_S
    notices.mark_failed(notice, failure, is_given_up=is_given_up)
    if is_given_up or failure != notice.failure:
        outcome = "is given up" if is_given_up else "will be tried again"
        log.info("The webhook failed: %s. Notice %d %s.", failure, notice.id, outcome)


def _payload(notice: Notice) -> dict[str, Any]:
    """Slack and Mattermost show `text`, and read <...> in it as markup. Teams shows only the card."""
    text_run = {"type": "TextRun", "text": notice.text}  # Unlike a TextBlock, it is not read as Markdown.
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [text_run]}],
    }
    return {
        "format_version": 1,
        "id": notice.id,
        "time_s": notice.time_s,
        "class": notice.class_name,
        "sites": notice.sites,
        "text": html.escape(notice.text, quote=False),
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def _is_web_address(address: str) -> bool:
    try:
        url = httpx.URL(address)
        url.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        return False
    has_valid_port = (url.port or 0) <= _MAX_PORT
    return url.scheme in ("http", "https") and bool(url.host) and has_valid_port and " " not in address
