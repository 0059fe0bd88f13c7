"""Pairwise masks, which hide each site's answer and cancel in the total."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedids.types import Array
from fedids_protocol.errors import OutOfStepError, ProtocolError
from fedids_protocol.messages import RoundRequest
from fedids_protocol.secagg.fixed_point import AggregateSpec

_NEIGHBOURS_EACH_WAY = 4
_CHECK = AggregateSpec((1,), bits=64)  # Every site adds 1, so any other total shows that the masks did not cancel.


def neighbours(site: str, cohort: Sequence[str]) -> list[str]:
    ring = sorted(cohort)
    steps = range(-_NEIGHBOURS_EACH_WAY, _NEIGHBOURS_EACH_WAY + 1)
    return sorted({ring[(ring.index(site) + step) % len(ring)] for step in steps} - {site})


class Masker:
    """One site's side of the masks."""

    def __init__(
        self,
        name: str,
        key: X25519PrivateKey,
        peers: Mapping[str, X25519PublicKey],
        claim: Callable[[RoundRequest], bool] | None = None,
    ) -> None:
        """`claim` records a request's stream, and says whether it was unused. By default it does so in memory."""
        self._name, self._key, self._peers, self._claim = name, key, peers, claim or self._claim_in_memory
        self._used: set[tuple[str, int, int]] = set()

    def mask(self, request: RoundRequest, packed_request: bytes, answers: list[Array]) -> list[bytes]:
        """The stream depends on the whole request, so sites that were asked different things do not unmask."""
        if self._name not in request.cohort or not set(request.cohort) <= set(self._peers):
            raise ProtocolError("the cohort does not match the roster")
        if not self._claim(request):
            raise OutOfStepError("this request's mask stream has been used before")

        pairs = zip([*request.sums(), _CHECK], [*answers, np.ones(1)], strict=True)
        words = [total.encode(values, len(request.cohort)).ravel() for total, values in pairs]
        context = b"fedids mask 1" + hashlib.sha256(packed_request).digest()
        for peer in neighbours(self._name, request.cohort):
            key = HKDF(SHA256(), 32, None, context).derive(self._key.exchange(self._peers[peer]))
            stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
            for part in words:
                mask = np.frombuffer(stream.update(bytes(part.nbytes)), part.dtype)
                (np.add if self._name < peer else np.subtract)(part, mask, out=part)
        return [part.tobytes() for part in words]

    def _claim_in_memory(self, request: RoundRequest) -> bool:
        count = len(self._used)
        self._used.add((request.run, request.attempt, request.round))
        return len(self._used) > count


def reply_sizes(sums: list[AggregateSpec]) -> list[int]:
    return [math.prod(total.shape) * total.word.itemsize for total in (*sums, _CHECK)]


def unmask(sums: list[AggregateSpec], replies: list[list[bytes]]) -> list[Array]:
    """Add up the whole cohort's replies."""
    sums = [*sums, _CHECK]
    totals = [np.zeros(total.shape, total.word).ravel() for total in sums]
    for reply in replies:
        for total, part in zip(totals, reply, strict=True):
            total += np.frombuffer(part, total.dtype)
    *values, check = (total.decode(words, len(replies)) for total, words in zip(sums, totals, strict=True))
    if check[0] != len(replies):
        raise ProtocolError("a sum did not unmask: a reply is missing, damaged or made with other keys")
    return values
