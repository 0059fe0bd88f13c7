"""The signed model files in a site's folder."""

from pathlib import Path

from fedids import model_file
from fedids.errors import InputError, naming
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation, Release, Signed

CURRENT, CANDIDATE = "model.fedids", "candidate.fedids"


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


def approve(folder: Path, invitation: Invitation) -> int:
    candidate = folder / CANDIDATE
    if not candidate.exists():
        raise InputError(f"{folder}: no model is waiting for approval")
    with naming(candidate):
        version = signed_version(candidate.read_bytes(), invitation)
        model_file.from_bytes(candidate.read_bytes())
    candidate.replace(folder / CURRENT)
    return version
