"""The public JSON documents that a coordinator and its sites exchange."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from fedids.errors import FedidsError, InputError, problems
from fedids.storage.atomic import write_file
from fedids.storage.versioned_json import Versioned

_MAX_CAUSE_CHARS = 200


class IdentityError(FedidsError, ValueError):
    """A key, a certificate or a signed document cannot be used. The message is one line that names the cause."""


class Document(Versioned):
    """A document that may come from another organisation, by e-mail or in a message."""

    @classmethod
    def noun(cls) -> str:
        """What error messages call this kind of document."""
        return cls.__name__.lower()

    @classmethod
    def parse(cls, text: str | bytes, source: object) -> Self:
        """Validate JSON text. `source` names it in an error.

        Raises:
            IdentityError: It is damaged, of another kind, or from a newer release.
        """
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            version_error = error.errors()[0].get("ctx", {}).get("error")
            if isinstance(version_error, InputError):
                raise IdentityError(f"{source}: {version_error}") from error
            cause = problems(error)[:_MAX_CAUSE_CHARS]
            raise IdentityError(f"{source}: it is damaged, or is no {cls.noun()} ({cause})") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file, to which an editor or a mail program may have added a byte-order mark.

        Raises:
            IdentityError: It is missing, unreadable or invalid.
        """
        try:
            return cls.parse(path.read_text("utf-8-sig", errors="replace"), path)
        except OSError as error:
            raise IdentityError(f"{path}: {error.strerror}") from error

    def write(self, path: Path) -> None:
        """Replace the file in one step. Anyone may read it, and only its owner may change it."""
        write_file(path, self.model_dump_json(indent=1).encode() + b"\n", mode=0o644)
