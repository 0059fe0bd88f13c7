"""Reads a detector's health from its state folder, in another process, for `fedids status`."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from fedids.storage.process_lock import is_running
from fedids_detect.monitoring.health import LAST_SNAPSHOT, join_problems
from fedids_detect.outputs import outbox
from fedids_detect.state import losses
from fedids_detect.state.store import Store

LOCK = "detecting.lock"
_MAX_SILENCE_S = 30  # A running detector writes its state every second, if it can.
_FULL_DISK_BYTES = 16 << 20  # With less room than this, a write that failed may not have fitted.
_MAX_SHOWN_CHARACTERS = 200


def read_status(folder: Path) -> dict[str, Any]:
    """The detector's part of `fedids status --json`. It needs no right to write.

    Returns:
        `running`, `problem`, `losses`, `unsent_alerts` and `last_rejected`. Once a detector has stored a
        `HealthSnapshot`, also the keys of that.

    Raises:
        InputError: If the folder holds no detector's store.
    """
    running = is_running(folder, LOCK)
    with closing(Store.existing(folder, read_only=True)) as store:
        snapshot: dict[str, Any] = dict(store.get(LAST_SNAPSHOT) or {})
        problems = [snapshot.get("problem"), *losses.recent_problems(store)]
        stored_losses = losses.stored_losses(store)
        unsent_alerts = outbox.count_unsent(store)
        last_rejected = _describe_last_rejected(store)

    silent_s = time.time() - snapshot.pop("written_s", time.time())
    if not running:
        snapshot |= {"records_a_second": 0.0, "stalled": False}
    elif silent_s > _MAX_SILENCE_S:
        snapshot["stalled"] = True
        problems.insert(0, _describe_silence(folder, silent_s))
    return {
        "running": running,
        **snapshot,
        "problem": join_problems(problems),
        "losses": stored_losses,
        "unsent_alerts": unsent_alerts,
        "last_rejected": last_rejected,
    }


def _describe_last_rejected(store: Store) -> dict[str, str] | None:
    rejected = store.last_rejected()
    if rejected is None:
        return None
    return {"reason": f"it {rejected.reason}", "line": rejected.line[:_MAX_SHOWN_CHARACTERS]}


def _describe_silence(folder: Path, silent_s: float) -> str:
    if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
        cause = "its disk is full"
    else:
        cause = "it is suspended, or waits for something that its log may name"
    return f"it has not written to its store for {silent_s:.0f} s: {cause}"
