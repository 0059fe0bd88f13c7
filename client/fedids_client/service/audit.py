"""audit.jsonl: one line for each message, written before it is sent."""

import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Reply, Request


def record(folder: Path, kind: str, asked: bytes, answer: bytes, computed_s: float) -> None:
    """Masked sums are given by their size and checksum, and everything else in full."""
    reply = messages.unpack(Reply, answer)
    line: dict[str, Any] = {"format_version": 1, "time": datetime.now(UTC).isoformat(), "in_reply_to": kind[:40]}
    if kind == messages.TRAIN:
        with suppress(ProtocolError):
            request = messages.unpack(Request, asked)
            line |= request.model_dump(exclude={"questions"}) | {"questions": [each.kind for each in request.questions]}
    line |= {"bytes": len(answer), "sha256": hashlib.sha256(answer).hexdigest(), "computed_s": round(computed_s, 3)}
    line |= {"masked_sums": len(reply.masked), "open": reply.model_dump(exclude={"masked"}, exclude_defaults=True)}
    with (folder / "audit.jsonl").open("a") as file:
        file.write(json.dumps(line) + "\n")
