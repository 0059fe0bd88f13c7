"""The signed model files in a site's folder."""

from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from fedids import model_file
from fedids.base import Strict
from fedids.errors import InputError, naming
from fedids.output import write_files
from fedids.stored import Stored
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation, Release, Signed

CURRENT, CANDIDATE = "model.fedids", "candidate.fedids"
KEPT_MODELS = 20


class Judged(Strict):
    verdict: Literal["taken", "held", "refused"]
    caught: float | None = None  # On the site's own held-back rows, as are the false alarms.
    false_alarm_rate: float | None = None
    reason: str = ""


class Shelf(Stored):
    """models.json: what became of each model that was offered."""

    judged: dict[int, Judged] = Field(default_factory=dict)
    pinned: int | None = None

    @classmethod
    def of(cls, folder: Path) -> "Shelf":
        return cls.read(folder / "models.json") or cls()

    def save(self, folder: Path, **changes: object) -> None:
        self.model_copy(update=changes).write(folder / "models.json")


def signed_version(packed: bytes, invitation: Invitation) -> int:
    """Loading the model then checks every other part against the manifest."""
    try:
        signature, manifest_sha256 = model_file.signature(packed), model_file.manifest_sha256(packed)
    except InputError as error:
        raise IdentityError("the model is damaged or has no signature") from error
    release = invitation.verified(Release, Signed.parse(signature, "the model's signature"))
    if release.manifest_sha256 != manifest_sha256:
        raise IdentityError("the model has been tampered with: it does not match its signature")
    return release.version


def stored_version(path: Path, invitation: Invitation) -> int | None:
    """None if the file is missing, or is not the federation's."""
    try:
        return signed_version(path.read_bytes(), invitation)
    except (FileNotFoundError, IdentityError):
        return None


def kept_file(folder: Path, number: int) -> Path:
    return folder / "models" / f"{number}.fedids"


def shelve(folder: Path, number: int, packed: bytes, judged: Judged) -> Judged:
    """Record a verdict, and put a model that is taken to use. While another is pinned, it is only held."""
    with FileLock(folder / "models.lock"):
        shelf = Shelf.of(folder)
        if judged.verdict != "refused":
            write_files(folder / "models", {kept_file(folder, number).name: packed})
            if shelf.pinned is not None:
                judged = judged.model_copy(update={"verdict": "held", "reason": f"model {shelf.pinned} is pinned"})
            write_files(folder, {CURRENT if judged.verdict == "taken" else CANDIDATE: packed})
        if judged.verdict == "taken":
            (folder / CANDIDATE).unlink(missing_ok=True)
        shelf.save(folder, judged=shelf.judged | {number: judged})
        kept = [each for each in sorted(shelf.judged) if kept_file(folder, each).exists() and each != shelf.pinned]
        in_use = (folder / CURRENT).read_bytes() if len(kept) > KEPT_MODELS and (folder / CURRENT).exists() else b""
        for old in (kept_file(folder, each) for each in kept[:-KEPT_MODELS]):
            if old.read_bytes() != in_use:
                old.unlink()
        return judged


def switch(folder: Path, invitation: Invitation, number: int, *, pin: bool) -> None:
    """Put a kept model to use. The file is replaced in one step, so a crash leaves the old model or the new."""
    with FileLock(folder / "models.lock"):
        shelf, file = Shelf.of(folder), kept_file(folder, number)
        if not file.exists():
            raise InputError(f"{folder}: it does not keep a model {number}; see fedids models list")
        with naming(file):
            signed_version(packed := file.read_bytes(), invitation)
            model_file.from_bytes(packed)
        taken = shelf.judged.get(number, Judged(verdict="taken")).model_copy(update={"verdict": "taken", "reason": ""})
        shelf.save(folder, pinned=number if pin else None, judged=shelf.judged | {number: taken})
        write_files(folder, {CURRENT: packed})
        if stored_version(folder / CANDIDATE, invitation) == number:
            (folder / CANDIDATE).unlink()


def approve(folder: Path, invitation: Invitation) -> int:
    if (number := stored_version(folder / CANDIDATE, invitation)) is None:
        raise InputError(f"{folder}: no model is waiting for approval")
    switch(folder, invitation, number, pin=False)
    return number


def roll_back(folder: Path, invitation: Invitation) -> int:
    """To the model before the current one, which is pinned so that it stays."""
    current, judged = stored_version(folder / CURRENT, invitation) or 0, Shelf.of(folder).judged
    earlier = [
        n for n, its in judged.items() if n < current and its.verdict == "taken" and kept_file(folder, n).exists()
    ]
    if not earlier:
        raise InputError(f"{folder}: it keeps no model from before the current one")
    switch(folder, invitation, max(earlier), pin=True)
    return max(earlier)


def unpin(folder: Path) -> None:
    with FileLock(folder / "models.lock"):
        Shelf.of(folder).save(folder, pinned=None)
