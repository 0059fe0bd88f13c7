"""Public JSON documents, and private keys, on disk."""

import hashlib
import os
from pathlib import Path
from typing import Literal, Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from pydantic import BaseModel, ConfigDict, ValidationError


class IdentityError(ValueError):
    """A key or a document cannot be used. The message is one line that names the cause."""


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1

    @classmethod
    def parse(cls, text: str | bytes, source: object) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            places = [".".join(map(str, found["loc"])) for found in error.errors()]
            if "format_version" in places:
                raise IdentityError(f"{source}: it needs a newer release of fedids") from error
            cause = f"{places[0][:60]}: {error.errors()[0]['msg']}".removeprefix(": ")
            raise IdentityError(f"{source}: it is damaged, or is no {cls.__name__.lower()} ({cause})") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_text("utf-8-sig", errors="replace"), path)
        except OSError as error:
            raise IdentityError(f"{path}: {error.strerror}") from error

    def write(self, path: Path) -> None:
        write_whole(path, self.model_dump_json(indent=1).encode() + b"\n")


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def key_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def write_key(path: Path, key: PrivateKeyTypes) -> None:
    write_whole(path, key_pem(key), 0o600)


def read_key(path: Path) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(path.read_bytes(), None)
    except (OSError, ValueError, TypeError) as error:
        raise IdentityError(f"{path}: the key is missing, unreadable or damaged") from error


def fingerprint(public: bytes) -> str:
    """128 bits, in groups that people can read to each other."""
    return hashlib.sha256(public).digest()[:16].hex("-", 2)
