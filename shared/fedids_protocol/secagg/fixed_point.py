"""Fixed-point encoding: numbers become unsigned words that wrap around, so that masks cancel exactly."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedids_protocol.errors import ProtocolError

NumberArray = NDArray[np.number[Any]]  # Counts or real numbers.
WordArray = NDArray[np.unsignedinteger[Any]]

_SPARE_BITS = 2  # One for the sign, and one so that rounding up cannot overflow.


@dataclass(frozen=True)
class AggregateSpec:
    """How one field of an answer is encoded for a sum.

    Attributes:
        shape: The array's shape, or `()` for a single number.
        bound: For real numbers, the largest magnitude that one site may send. The total is then exact to within
            `sites * step(sites) / 2`. None for counts, whose total is exact.
        bits: The width of a word.
    """

    shape: tuple[int, ...]
    bound: float | None = None
    bits: Literal[32, 64] = 32

    @property
    def word(self) -> np.dtype[np.unsignedinteger[Any]]:
        return np.dtype(f"<u{self.bits // 8}")

    @property
    def word_count(self) -> int:
        return math.prod(self.shape)

    @property
    def _signed_word(self) -> np.dtype[np.signedinteger[Any]]:
        return np.dtype(f"<i{self.bits // 8}")

    def step(self, sites: int) -> float:
        """The resolution: the smallest power of two at which the total of this many sites cannot overflow."""
        if self.bound is None:
            return 1.0
        _, total_bits = math.frexp(self.bound * sites)
        return math.ldexp(1, total_bits + _SPARE_BITS - self.bits)

    def encode(self, values: NumberArray, sites: int) -> WordArray:
        """One site's values, of this spec's shape, as a flat array of words in two's complement.

        Raises:
            ProtocolError: The shape is wrong, or a value is NaN or could overflow the total of `sites` sites.
        """
        if values.shape != self.shape:
            raise ProtocolError(f"an answer has shape {values.shape}, and the query asks for {self.shape}")
        values = values.ravel()
        max_count = (2 ** (self.bits - 1) - 1) // sites
        limit = max_count if self.bound is None else self.bound
        if not np.abs(values).max(initial=0) <= limit:  # Written so that NaN fails too.
            raise ProtocolError("a value would overflow its sum")
        if self.bound is not None:
            values = np.rint(values.astype(np.float64) / self.step(sites))
        return values.astype(self._signed_word).view(self.word)

    def decode(self, words: WordArray, sites: int) -> NumberArray:
        """The total of `sites` sites from their summed words: int64 for counts, and float64 for real numbers."""
        integers = words.view(self._signed_word)
        if self.bound is None:
            return integers.astype(np.int64).reshape(self.shape)
        return (integers * self.step(sites)).reshape(self.shape)
