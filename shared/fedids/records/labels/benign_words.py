"""The words that mean "no attack", for label columns, lists of incidents and analysts' verdicts alike.

From the most trusted to the least:

- USUAL_BENIGN are benign wherever they stand.
- FALSE_ALARM are benign as a verdict, which is about an alert. As the class of an incident they are refused.
- `may_mean_benign` only raises a doubt, so that such a text never becomes the name of an attack.
"""

import re
from difflib import SequenceMatcher

from fedids.parsing.cells import normalise_text
from fedids.records.labels.labels import label_key

_PLAIN_WORDS = ("benign", "normal", "legitimate")  # Long enough for a misspelling to be recognised.
# Compare these by `label_key`, for which `false` is `0`, and `false-positive` is `false positive`.
USUAL_BENIGN = (*_PLAIN_WORDS, "none", "no", "0", "no attack", "benign traffic", "normal traffic")
FALSE_ALARM = ("false alarm", "false positive", "fp")

_DOUBTFUL_PHRASE = re.compile(
    r"false[ _-]?(alarm|alert|pos)"
    r"|\b(no|non|not|not an?)[ _-](attack|threat|incident|malicious)"
    r"|\b(fp|ok|okay|fine|safe|harmless|innocent|legit|expected|authori[sz]ed|allowed|whitelisted|maintenance|ignore)\b"
)
_MIN_SIMILARITY = 0.8  # As difflib measures it.


def is_usual_benign(name: str) -> bool:
    """Whether this is any spelling of one of USUAL_BENIGN."""
    return label_key(name) in map(label_key, USUAL_BENIGN)


def is_false_alarm(name: str) -> bool:
    """Whether this is any spelling of one of FALSE_ALARM."""
    return label_key(name) in map(label_key, FALSE_ALARM)


def misspelt_benign(name: str) -> str | None:
    """The word for benign that this is one typing error away from, if there is one."""
    typed = label_key(name)
    for word in _PLAIN_WORDS:
        is_about_as_long = abs(len(typed) - len(word)) <= 1  # This keeps `abnormal` apart from `normal`.
        if typed != word and is_about_as_long and SequenceMatcher(None, typed, word).ratio() >= _MIN_SIMILARITY:
            return word
    return None


def may_mean_benign(text: str) -> bool:
    """Whether an analyst's free text could be saying that an alert was false."""
    normalised = normalise_text(text)
    if _DOUBTFUL_PHRASE.search(normalised):
        return True
    return any(word in _PLAIN_WORDS or misspelt_benign(word) for word in re.findall(r"\w+", normalised))
