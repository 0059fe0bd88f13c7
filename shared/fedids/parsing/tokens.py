"""Tokenising the cells of a text column, such as a URI or a DNS name."""

import re
from functools import cache, lru_cache
from typing import Any

from fedids.parsing.addresses import as_address

# Only letters, so that numbers, and addresses with them, never become tokens.
_WORD = re.compile(
    r"[A-Z]?[a-z]{3,}"  # A word, also inside camelCase.
    r"|[A-Z]{3,}(?![a-z])"  # An acronym.
    r"|[^\W\d_A-Za-z]{2,}"  # A word in another script.
)
_MAX_CHARS = 2_000  # The rest of a cell is ignored.


@lru_cache(1 << 16)
def tokens(text: str) -> frozenset[str]:
    """The text's words, lemmatised and stemmed, so that `/Devices/reading` and `/device/reads` have the same."""
    if as_address(text.strip()):  # An IPv6 address may spell words, as `fe80::dead:beef` does.
        return frozenset()
    return frozenset(_stem(word) for word in _WORD.findall(text[:_MAX_CHARS]))


@lru_cache(1 << 16)
def _stem(word: str) -> str:
    import simplemma  # Slow to import, and few models have text columns.

    lemma = simplemma.lemmatize(word.casefold(), lang="en").casefold()
    stemmer = _stemmer_class()()  # A stemmer keeps state, so threads cannot share one.
    return str(stemmer.stemWord(lemma))


@cache
def _stemmer_class() -> Any:
    import snowballstemmer

    return type(snowballstemmer.stemmer("english"))
