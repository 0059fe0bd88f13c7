"""The signed model files in a site's folder."""

from pathlib import Path

from filelock import FileLock
from pydantic import Field

from fedids import model_file
from fedids.base import Strict
from fedids.calibration import Thresholds
from fedids.errors import InputError, naming
from fedids.output import write_files
from fedids.stored import Stored, with_new_defaults
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation, Release, Signed
from fedids_detect.drift import Baselines
from fedids_protocol.messages import Verdict

CURRENT, CANDIDATE = "model.fedids", "candidate.fedids"
KEPT_MODELS, KEPT_REFUSED_MODELS = 20, 3


class Judged(Strict):
    verdict: Verdict
    digest: str = ""  # Empty in version 1.
    caught: float | None = None  # On the site's own held-back rows, as are the false alarms.
    false_alarm_rate: float | None = None
    reason: str = ""


class Shelf(Stored):
    """models.json: what became of each model that was offered."""

    migrations = (with_new_defaults,)  # 2: `federation_model`, and each model's digest.

    judged: dict[int, Judged] = Field(default_factory=dict)
    pinned: int | None = None
    federation_model: int | None = None  # As the coordinator last said.

    @classmethod
    def of(cls, folder: Path) -> "Shelf":
        return cls.read(folder / "models.json") or cls()

    @property
    def latest(self) -> int:
        return max(self.judged, default=0)

    def has_another(self, number: int, digest: str) -> bool:
        """Whether the site has seen a different model with this number."""
        seen = self.judged[number].digest if number in self.judged else ""
        return bool(seen and digest and seen != digest)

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


def standing_verdict(folder: Path, number: int) -> Verdict | None:
    """None if the site has not tried this model, or needs it again because model.fedids has gone."""
    judged = Shelf.of(folder).judged.get(number)
    if judged is None or (judged.verdict == "taken" and not _digest(folder / CURRENT)):
        return None
    return judged.verdict


def note_federation_model(folder: Path, number: int | None) -> None:
    with FileLock(folder / "models.lock"):
        if (shelf := Shelf.of(folder)).federation_model != number:
            shelf.save(folder, federation_model=number)


def shelve(folder: Path, number: int, packed: bytes, judged: Judged) -> Judged:
    """Record a verdict, and put a model that is taken to use. While another is pinned, it is only held."""
    with FileLock(folder / "models.lock"):
        shelf = Shelf.of(folder)
        write_files(folder / "models", {kept_file(folder, number).name: packed})
        if judged.verdict != "refused":
            if shelf.pinned not in (None, number):
                judged = judged.model_copy(update={"verdict": "held", "reason": f"model {shelf.pinned} is pinned"})
            write_files(folder, {CURRENT if judged.verdict == "taken" else CANDIDATE: packed})
        if judged.verdict == "taken":
            (folder / CANDIDATE).unlink(missing_ok=True)
        shelf.save(folder, judged=shelf.judged | {number: judged})
        _prune(folder, Shelf.of(folder))
        return judged


def _prune(folder: Path, shelf: Shelf) -> None:
    """Refused models are counted apart, so that a run of them cannot push out those that a rollback needs."""
    files = {number: kept_file(folder, number) for number in sorted(shelf.judged) if kept_file(folder, number).exists()}
    refused = [number for number in files if shelf.judged[number].verdict == "refused"]
    accepted = [number for number in files if number not in refused]
    old = {*refused[:-KEPT_REFUSED_MODELS], *accepted[:-KEPT_MODELS]} - {shelf.pinned, shelf.federation_model}
    if not old:
        return
    digests, in_use = {number: _digest(file) for number, file in files.items()}, _digest(folder / CURRENT)
    old -= {max((number for number in files if digests[number] == in_use), default=0)}
    for number in old:
        files[number].unlink()
    # Two trainings on the same rows make the same model, which has one threshold under both numbers.
    unneeded = set(digests.values()) - {digests[number] for number in files if number not in old}
    Thresholds.forget(folder / CURRENT, unneeded)
    Baselines.forget(folder / CURRENT, unneeded)


def _digest(path: Path) -> str:
    """Empty if the file is missing or damaged."""
    try:
        return model_file.manifest_sha256(path.read_bytes())
    except (FileNotFoundError, InputError):
        return ""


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
        if (waiting := stored_version(folder / CANDIDATE, invitation)) and waiting <= number:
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
