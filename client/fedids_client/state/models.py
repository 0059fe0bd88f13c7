"""The signed model files in a site's folder."""

from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import Field

from fedids.errors import InputError, error_context
from fedids.model import model_file
from fedids.model.site_thresholds import SiteThresholds
from fedids.storage.atomic import write_files
from fedids.storage.versioned_json import Stored, with_new_defaults
from fedids.types import Strict
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation, Release, Signed
from fedids_detect.drift.monitor import Baselines
from fedids_protocol.messages import Decision

CURRENT, CANDIDATE = "model.fedids", "candidate.fedids"
KEPT_MODELS, KEPT_REFUSED_MODELS = 20, 3


class AcceptanceResult(Strict):
    decision: Annotated[Decision, Field(alias="verdict")]
    sha256: Annotated[str, Field(alias="digest")] = ""  # Empty in version 1.
    caught: float | None = None  # On the site's own held-back rows, as are the false alarms.
    false_alarm_rate: float | None = None
    reason: str = ""


class ModelRegistry(Stored):
    """models.json: what became of each model that was offered."""

    migrations = (with_new_defaults,)  # 2: `federation_model`, and each model's digest.

    reviewed: Annotated[dict[int, AcceptanceResult], Field(alias="judged")] = Field(default_factory=dict)
    pinned: int | None = None
    federation_model: int | None = None  # As the coordinator last said.

    @classmethod
    def of(cls, folder: Path) -> "ModelRegistry":
        return cls.read(folder / "models.json") or cls()

    @property
    def latest(self) -> int:
        return max(self.reviewed, default=0)

    def has_another(self, number: int, sha256: str) -> bool:
        """Whether the site has seen a different model with this number."""
        seen = self.reviewed[number].sha256 if number in self.reviewed else ""
        return bool(seen and sha256 and seen != sha256)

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


def current_decision(folder: Path, number: int) -> Decision | None:
    """None if the site has not tried this model, or needs it again because model.fedids has gone."""
    reviewed = ModelRegistry.of(folder).reviewed.get(number)
    if reviewed is None or (reviewed.decision == "taken" and not _sha256(folder / CURRENT)):
        return None
    return reviewed.decision


def note_federation_model(folder: Path, number: int | None) -> None:
    with FileLock(folder / "models.lock"):
        if (registry := ModelRegistry.of(folder)).federation_model != number:
            registry.save(folder, federation_model=number)


def register(folder: Path, number: int, packed: bytes, reviewed: AcceptanceResult) -> AcceptanceResult:
    """Record a verdict, and put a model that is taken to use. While another is pinned, it is only held."""
    with FileLock(folder / "models.lock"):
        registry = ModelRegistry.of(folder)
        write_files(folder / "models", {kept_file(folder, number).name: packed})
        if reviewed.decision != "refused":
            if registry.pinned not in (None, number):
                reviewed = reviewed.model_copy(
                    update={"decision": "held", "reason": f"model {registry.pinned} is pinned"}
                )
            write_files(folder, {CURRENT if reviewed.decision == "taken" else CANDIDATE: packed})
        if reviewed.decision == "taken":
            (folder / CANDIDATE).unlink(missing_ok=True)
        registry.save(folder, reviewed=registry.reviewed | {number: reviewed})
        _prune(folder, ModelRegistry.of(folder))
        return reviewed


def _prune(folder: Path, registry: ModelRegistry) -> None:
    """Refused models are counted apart, so that a run of them cannot push out those that a rollback needs."""
    files = {
        number: kept_file(folder, number) for number in sorted(registry.reviewed) if kept_file(folder, number).exists()
    }
    refused = [number for number in files if registry.reviewed[number].decision == "refused"]
    accepted = [number for number in files if number not in refused]
    old = {*refused[:-KEPT_REFUSED_MODELS], *accepted[:-KEPT_MODELS]} - {registry.pinned, registry.federation_model}
    if not old:
        return
    sha256s, in_use = {number: _sha256(file) for number, file in files.items()}, _sha256(folder / CURRENT)
    old -= {max((number for number in files if sha256s[number] == in_use), default=0)}
    for number in old:
        files[number].unlink()
    # Two trainings on the same rows make the same model, which has one threshold under both numbers.
    unneeded = set(sha256s.values()) - {sha256s[number] for number in files if number not in old}
    SiteThresholds.forget(folder / CURRENT, unneeded)
    Baselines.forget(folder / CURRENT, unneeded)


def _sha256(path: Path) -> str:
    """Empty if the file is missing or damaged."""
    try:
        return model_file.manifest_sha256(path.read_bytes())
    except (FileNotFoundError, InputError):
        return ""


def switch(folder: Path, invitation: Invitation, number: int, *, pin: bool) -> None:
    """Put a kept model to use. The file is replaced in one step, so a crash leaves the old model or the new."""
    with FileLock(folder / "models.lock"):
        registry, file = ModelRegistry.of(folder), kept_file(folder, number)
        if not file.exists():
            raise InputError(f"{folder}: it does not keep a model {number}; see fedids models list")
        with error_context(file):
            signed_version(packed := file.read_bytes(), invitation)
            model_file.from_bytes(packed)
        taken = registry.reviewed.get(number, AcceptanceResult(decision="taken")).model_copy(
            update={"decision": "taken", "reason": ""}
        )
        registry.save(folder, pinned=number if pin else None, reviewed=registry.reviewed | {number: taken})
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
    current, reviewed = stored_version(folder / CURRENT, invitation) or 0, ModelRegistry.of(folder).reviewed
    earlier = [
        n for n, its in reviewed.items() if n < current and its.decision == "taken" and kept_file(folder, n).exists()
    ]
    if not earlier:
        raise InputError(f"{folder}: it keeps no model from before the current one")
    switch(folder, invitation, max(earlier), pin=True)
    return max(earlier)


def unpin(folder: Path) -> None:
    with FileLock(folder / "models.lock"):
        ModelRegistry.of(folder).save(folder, pinned=None)
