"""Numbers as whole words that wrap around, so that masks cancel exactly."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedids.types import Array
from fedids_protocol.errors import ProtocolError


@dataclass(frozen=True)
class AggregateSpec:
    """One array that every site adds to.

    With a `bound`, it holds real numbers, each site's at most that large, and the total is exact to within
    `sites * step(sites) / 2`. Without one it holds counts, and the total is exact.
    """

    shape: tuple[int, ...]
    bound: float | None = None
    bits: Literal[32, 64] = 32

    @property
    def word(self) -> np.dtype[np.unsignedinteger]:
        return np.dtype(f"<u{self.bits // 8}")

    def step(self, sites: int) -> float:
        """The smallest power of two at which the total cannot overflow."""
        return 1.0 if self.bound is None else math.ldexp(1, math.frexp(self.bound * sites)[1] + 2 - self.bits)

    def encode(self, values: Array, sites: int) -> Array:
        if values.shape != self.shape:
            raise ProtocolError(f"an answer has shape {values.shape}, and the question asks for {self.shape}")
        most = (2 ** (self.bits - 1) - 1) // sites if self.bound is None else self.bound
        if not np.abs(values).max(initial=0) <= most:  # Written so that NaN fails too.
            raise ProtocolError("a value would overflow its sum")
        whole = values if self.bound is None else np.rint(values.astype(np.float64) / self.step(sites))
        return whole.astype(f"<i{self.bits // 8}").view(self.word)

    def decode(self, words: Array, sites: int) -> Array:
        whole = words.view(f"<i{self.bits // 8}").reshape(self.shape)
        return whole.astype(np.int64) if self.bound is None else whole * self.step(sites)
