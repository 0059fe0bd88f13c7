"""The model file: a zip of a JSON manifest, forests in XGBoost's format and networks as ONNX."""

import hashlib
import io
import json
import logging
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from fedids.errors import InputError, error_context, problems
from fedids.features.input_spec import InputSpec
from fedids.features.schema import BinnedBatch, FeatureSchema
from fedids.features.versions import FIRST_VERSION, check_version
from fedids.limits import MAX_MODEL_BYTES
from fedids.model.ensemble import ENCODER_HEAD, Ensemble
from fedids.model.fusion import Fusion
from fedids.model.model import Model
from fedids.model.onnx_network import Network
from fedids.model.site_thresholds import SiteThresholds
from fedids.model.thresholds import AlertThresholds
from fedids.model.trees.forest import Forest
from fedids.storage.versioned_json import migrated, with_new_defaults
from fedids.types import Strict

MIGRATIONS = (
    with_new_defaults,  # 2: the thresholds have `attack_log_odds`, `benign_rows` and `benign_alarms`.
    with_new_defaults,  # 3: the input spec has `feature_version`. Earlier models have version 1, which is its default.
)
FORMAT_VERSION = len(MIGRATIONS) + 1
_MANIFEST, _SIGNATURE = "manifest.json", "signature.json"


class Manifest(Strict):
    format: Literal["fedids-model"] = "fedids-model"
    format_version: int = FORMAT_VERSION
    input_spec: Annotated[InputSpec, Field(alias="view")]
    classes: list[str] = Field(min_length=2)
    feature_schema: Annotated[FeatureSchema, Field(alias="space")]
    classifiers: list[str]
    anomaly_members: list[str]
    readouts: dict[str, list[list[float]]]
    fusion: Fusion
    alert_thresholds: Annotated[AlertThresholds, Field(alias="alarm")]
    sha256: dict[str, str]


def load(path: str | os.PathLike[str], *, own_threshold: bool = True) -> Model:
    """Open a model file, or raise `InputError` if it is damaged or from a newer release.

    A site's own threshold, where there is one beside the file, takes the place of the federation's.
    """
    with error_context(path), Path(path).open("rb") as file, _opened(file) as archive:
        model = _unpack(archive)
    if not own_threshold or not (thresholds := SiteThresholds.load(Path(path)).by_model):
        return model
    if model.sha256 not in thresholds:
        logging.getLogger("fedids").warning("%s: the threshold beside it is another model's; calibrate again.", path)
        return model
    return replace(model, alert_thresholds=thresholds[model.sha256].alert_thresholds)


def is_model_file(path: Path) -> bool:
    if path.suffix == ".fedids":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def to_bytes(model: Model) -> bytes:
    """Equal models give equal bytes."""
    files = {f"forests/{name}.json": forest.to_json() for name, forest in model.ensemble.forests.items()}
    files |= {f"networks/{name}.onnx": network.graph for name, network in model.ensemble.networks.items()}
    manifest = Manifest(
        input_spec=model.input_spec,
        classes=model.classes,
        feature_schema=model.feature_schema,
        classifiers=model.ensemble.classifiers,
        anomaly_members=model.ensemble.anomaly_members,
        readouts={name: layer.tolist() for name, layer in sorted(model.ensemble.readouts.items())},
        fusion=model.fusion,
        alert_thresholds=model.alert_thresholds,
        sha256={name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())},
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in [(_MANIFEST, manifest.model_dump_json().encode()), *sorted(files.items())]:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=3)
    return packed.getvalue()


def from_bytes(packed: bytes) -> Model:
    with _opened(io.BytesIO(packed)) as archive:
        return _unpack(archive)


def manifest_sha256(packed: bytes) -> str:
    """Stands for the whole model, since the manifest holds the other parts' checksums."""
    with _opened(io.BytesIO(packed)) as archive:
        return hashlib.sha256(archive.read(_MANIFEST)).hexdigest()


class Versions(NamedTuple):
    """What a release must know in order to open a model."""

    format_version: int
    feature_version: int


def versions_of(content: bytes) -> Versions:
    """A model file's versions, without loading it. It may be from a newer release."""
    with _opened(io.BytesIO(content)) as archive:
        fields = json.loads(archive.read(_MANIFEST))
        return Versions(fields["format_version"], fields["view"].get("feature_version", FIRST_VERSION))


def with_signature(packed: bytes, text: str) -> bytes:
    with zipfile.ZipFile(signed := io.BytesIO(packed), "a") as archive:
        archive.writestr(zipfile.ZipInfo(_SIGNATURE), text)
    return signed.getvalue()


def signature(packed: bytes) -> bytes:
    with _opened(io.BytesIO(packed)) as archive:
        return archive.read(_SIGNATURE)


@contextmanager
def _opened(packed: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(packed) as archive:
            if sum(file.file_size for file in archive.infolist()) > MAX_MODEL_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes")
            yield archive
    except InputError:
        raise
    except Exception as error:  # zip, JSON, protobuf and the ONNX runtime each have errors of their own.
        cause = problems(error) if isinstance(error, ValidationError) else " ".join(str(error).split())[:160]
        raise InputError(f"it is damaged, or is not a fedids model ({cause})") from error


def _unpack(archive: zipfile.ZipFile) -> Model:
    manifest = Manifest.model_validate(migrated(json.loads(archive.read(_MANIFEST)), MIGRATIONS))
    check_version(manifest.input_spec.feature_version)
    files = {name: archive.read(name) for name in manifest.sha256}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest.sha256[name]:
            raise ValueError(f"the checksum of {name!r} is wrong")
    ensemble = Ensemble(
        networks={Path(name).stem: Network(graph) for name, graph in files.items() if name.startswith("networks/")},
        readouts={name: np.array(layer) for name, layer in manifest.readouts.items()},
        forests={
            Path(name).stem: Forest.from_json(text) for name, text in files.items() if name.startswith("forests/")
        },
        classifiers=manifest.classifiers,
        anomaly_members=manifest.anomaly_members,
    )
    sha256, number = hashlib.sha256(archive.read(_MANIFEST)).hexdigest(), None
    if _SIGNATURE in archive.namelist():  # Only a name for the model. The site checked the signature on arrival.
        number = int(json.loads(json.loads(archive.read(_SIGNATURE))["content"])["version"])
    model = Model(
        manifest.input_spec,
        manifest.classes,
        manifest.feature_schema,
        ensemble,
        manifest.fusion,
        manifest.alert_thresholds,
        sha256,
        number,
    )
    _check_parts_fit(model)
    return model


def _check_parts_fit(model: Model) -> None:
    ensemble, blank = (
        model.ensemble,
        BinnedBatch(model.feature_schema, np.zeros((2, len(model.feature_schema.columns)), np.uint8)),
    )
    embedded = sum(network.embed(blank).shape[1] for network in ensemble.networks.values())
    for name, forest in ensemble.forests.items():
        if forest.columns != (embedded if name == ENCODER_HEAD else blank.bin_ids.shape[1]):
            raise ValueError("its forests do not fit its columns")
    fused = model.fusion.fuse(ensemble.member_log_probs(blank, ensemble.classifiers), ensemble.anomalies(blank))
    if fused.shape != (2, len(model.classes)) or not np.isfinite(fused).all():
        raise ValueError("its members do not fit its classes")
