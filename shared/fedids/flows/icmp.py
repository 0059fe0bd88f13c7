"""ICMP's requests and replies."""

import numpy as np

from fedids.types import Array

# The types of request, with those of their replies. ICMPv6's begin at 128.
_REPLIES = {8: 0, 10: 9, 13: 14, 15: 16, 17: 18, 128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145}
_COUNTERPARTS = np.full(1 << 16, -1)
_COUNTERPARTS[list(_REPLIES)] = list(_REPLIES.values())
_COUNTERPARTS[list(_REPLIES.values())] = list(_REPLIES)


def counterparts(types: Array) -> Array:
    """The type that answers each, or that each answers. It is -1 for messages that stand alone, such as errors."""
    return np.asarray(_COUNTERPARTS[types.astype(int)])


def is_request(types: Array) -> Array:
    return np.isin(types, list(_REPLIES))
