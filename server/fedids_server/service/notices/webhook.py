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
from fedids_server.service.notices.alert_counts import AlertCounts

_TIMEOUT_S = 5
_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)

log = logging.getLogger("fedids")


class Webhook:
    """Its address is often a secret, so no message shows it, or the text of an error that might hold it."""

    def __init__(self, address: str) -> None:
        if not _is_web_address(address):
            raise InputError("--webhook: give an address that begins with https:// or http://, and names a host")
        self._address = address
        self._client = httpx.Client(transport=proxies.transport_to(address), timeout=_TIMEOUT_S)

    def post_waiting(self, counts: AlertCounts) -> None:
        """A notice that fails holds back no other. One that may yet pass is tried again for a day."""
        unreachable = None
        for notice in counts.unposted():
            try:
                answer = None if unreachable else self._client.post(self._address, json=_content(notice))
            except proxies.FAILURES as error:
                answer, unreachable = None, f"it cannot be reached ({type(error).__name__})"
            if answer and answer.is_success:
                counts.mark_posted(notice["id"])
                continue
            failure = f"it answered with HTTP status {answer.status_code}" if answer else str(unreachable)
            may_pass = not answer or answer.is_server_error or answer.status_code in _PASSING_REFUSALS
            is_given_up = not may_pass or time.time() > notice["time_s"] + DAY_S
            counts.mark_failed(notice["id"], failure, is_given_up=is_given_up)
            if is_given_up or failure != notice["failure"]:
                fate = "is given up" if is_given_up else "will be tried again"
                log.info("The webhook failed: %s. Notice %d %s.", failure, notice["id"], fate)


def notice_text(notice: dict[str, Any]) -> str:
    return f"Alerts of class {notice['class']} are rising at {', '.join(notice['sites'])}."


def _content(notice: dict[str, Any]) -> dict[str, Any]:
    """Slack and Mattermost show `text`, and read <...> in it as markup. Teams shows only the card."""
    text = notice_text(notice)
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}],  # It reads no Markdown.
    }
    return {
        "format_version": 1,
        **{key: notice[key] for key in ("id", "time_s", "class", "sites")},
        "text": html.escape(text, quote=False),
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def _is_web_address(address: str) -> bool:
    try:
        url = httpx.URL(address)
        url.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        return False
    return url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 2**16 and " " not in address
