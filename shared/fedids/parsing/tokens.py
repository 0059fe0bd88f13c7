"""The words of a text column, such as a URI or a DNS name."""

import re
from functools import cache, lru_cache
from typing import Any

from fedids.parsing.addresses import as_address

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|[^\W\d_A-Za-z]{2,}")  # Digits go, and addresses with them.
_MAX_LETTERS = 2_000


@lru_cache(1 << 16)
def tokens(text: str) -> frozenset[str]:
    """Lemmatised and stemmed, so that `/Devices/reading` and `/device/reads` have the same."""
    return frozenset() if as_address(text.strip()) else frozenset(map(_stem, _WORD.findall(text[:_MAX_LETTERS])))


@lru_cache(1 << 16)
def _stem(word: str) -> str:
    import simplemma  # Slow to import, and few models have text columns.

    return str(_stemmer_class()().stemWord(simplemma.lemmatize(word.casefold(), lang="en").casefold()))


@cache
def _stemmer_class() -> Any:
    """A stemmer keeps state, so threads cannot share one."""
    import snowballstemmer

    return type(snowballstemmer.stemmer("english"))
