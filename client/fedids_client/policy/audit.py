"""audit.jsonl: one line for each message, written before it is sent, and one for each change to what may be shared."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from fedids.errors import InputError, error_context
from fedids_client.policy.sharing import LoggedSharing, Sharing
from fedids_client.policy.site_policy import Policy
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Reply, RoundRequest

EDITED, MIGRATED = "site.toml was edited", "site.toml was migrated"


def record(folder: Path, kind: str, asked: bytes, answer: bytes, computed_s: float) -> None:
    """Masked sums are given by their size and checksum, and everything else in full."""
    _record_edits(folder)
    reply = messages.unpack(Reply, answer)
    line: dict[str, Any] = {"in_reply_to": kind[:40]}
    if kind == messages.TRAIN:
        with suppress(ProtocolError):
            request = messages.unpack(RoundRequest, asked)
            line |= request.model_dump(exclude={"queries"}) | {"questions": [each.kind for each in request.queries]}
    line |= {"bytes": len(answer), "sha256": hashlib.sha256(answer).hexdigest(), "computed_s": round(computed_s, 3)}
    line |= {"masked_sums": len(reply.masked), "open": reply.model_dump(exclude={"masked"}, exclude_defaults=True)}
    _append(folder, line)


@contextmanager
def policy_lock(folder: Path) -> Iterator[None]:
    """Keeps site.toml, approved.json and the log in step."""
    with error_context(folder):
        lock = FileLock(folder / "policy.lock").acquire()
    with lock:
        yield


def record_approvals(folder: Path, sharing: Sharing, cause: str) -> None:
    """Log how these differ from the approvals that were logged last. Call it within `policy_lock`."""
    logged = LoggedSharing.of(folder)
    if logged == sharing:
        return
    before, after = _lists(logged or Sharing()), _lists(sharing)
    changes = {"cause": cause, "added": _only_in(after, before), "removed": _only_in(before, after)}
    # With the keys that every line has, for programs that read the log.
    _append(folder, {"in_reply_to": "", "bytes": 0, "masked_sums": 0, "open": {}, "sharing": changes})
    LoggedSharing(sharing=sharing).write(folder / "approved.json")


def _record_edits(folder: Path) -> None:
    with suppress(InputError):  # A policy that cannot be read approves nothing.
        if Policy.read(folder).sharing not in (None, LoggedSharing.of(folder)):
            with policy_lock(folder):
                record_approvals(folder, Policy.read(folder).approvals(folder), EDITED)


def _lists(sharing: Sharing) -> dict[str, list[str]]:
    return sharing.model_dump(exclude={"values"}) | {f"values.{name}": words for name, words in sharing.values.items()}


def _only_in(these: dict[str, list[str]], others: dict[str, list[str]]) -> dict[str, list[str]]:
    missing = {key: sorted(set(names) - set(others.get(key, ()))) for key, names in these.items()}
    return {key: names for key, names in missing.items() if names}


def _append(folder: Path, line: dict[str, Any]) -> None:
    with (folder / "audit.jsonl").open("a") as file:
        file.write(json.dumps({"format_version": 1, "time": datetime.now(UTC).isoformat()} | line) + "\n")
