"""What a site holds back even from a sum."""

import re
from collections import Counter

import numpy as np

from fedids import cells
from fedids.base import Array
from fedids.columns import CODES, value_hash
from fedids.tokens import tokens
from fedids_protocol.questions.base import MIN_ROWS

_ADDRESS = re.compile(
    r"\d{1,3}(\.\d{1,3}){3}"  # IPv4, anywhere in the value.
    r"|[0-9a-f]*::[0-9a-f]|[0-9a-f]::|([0-9a-f]{1,4}:){3}|([0-9a-f]{2}-){5}[0-9a-f]{2}"  # IPv6 and MAC.
    r"|://|\w@\w|[\w-]\.[a-z]{2}|^/[^/]*/|\\"  # URLs, mail, host names and paths.
)
_MOST_WORDS = 3
_MOST_LETTERS = 40


def is_address(word: str) -> bool:
    return bool(_ADDRESS.search(word))


def is_free_text(word: str) -> bool:
    return len(word) > _MOST_LETTERS or word.count(" ") >= _MOST_WORDS


def is_rare(rows: int) -> bool:
    return rows < MIN_ROWS


def common_values(words: cells.Words, *, text_allowed: bool) -> dict[int, int]:
    """The hashes of the values that may be counted, with their rows. The rest are all `other`."""
    counts = words.counts()
    common: dict[int, int] = {}
    for position in np.argsort(-counts, kind="stable"):
        word, rows = words.values[position], int(counts[position])
        if is_rare(rows) or len(common) == CODES - 1:
            break
        if not is_address(word) and (text_allowed or not is_free_text(word)):
            common[value_hash(word)] = rows
    return common


def common_words(texts: cells.Words) -> dict[int, int]:
    """The hashes of the words that may be counted, with their rows."""
    counts = Counter[str]()
    for text, rows in zip(texts.values, texts.counts().tolist(), strict=True):
        counts.update(dict.fromkeys(sorted(tokens(text)), rows))
    return {value_hash(word): rows for word, rows in counts.most_common(CODES - 1) if not is_rare(rows)}


def without_tails(values: Array) -> Array:
    """Pull the few lowest and highest numbers in to the next ones. Too few numbers become gaps."""
    present = np.sort(values[~np.isnan(values)])
    if len(present) < 2 * MIN_ROWS:
        return np.full_like(values, np.nan)
    return np.asarray(np.clip(values, present[MIN_ROWS - 1], present[-MIN_ROWS]))
