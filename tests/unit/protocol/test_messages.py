from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import RoundRequest
from fedids_protocol.queries.gbdt import FitLeaves
from fedids_protocol.secagg.iblt import IBLT


def request(weights):
    return RoundRequest(
        run="r", attempt=0, round=0, cohort=["a"], queries=[FitLeaves(gbdt_member="h", weights=weights)]
    )


def test_arrays_arrive_whole():
    weights = np.arange(6, dtype=np.float32).reshape(6, 1)
    arrived = messages.unpack(RoundRequest, messages.pack(request(weights))).queries[0]
    np.testing.assert_array_equal(arrived.weights, weights, strict=True)


@given(st.binary(max_size=40))
def test_noise_is_refused(noise):
    with pytest.raises(ProtocolError, match="malformed"):
        messages.unpack(RoundRequest, noise)


def test_an_array_that_is_not_finite_is_refused():
    with pytest.raises(ProtocolError, match="malformed"):
        messages.unpack(RoundRequest, messages.pack(request(np.array([[np.inf]]))))


@given(st.lists(st.sets(st.binary(max_size=9), max_size=12), min_size=1, max_size=6))
def test_a_summed_bag_gives_back_everybodys_items_sorted(sites):
    iblt = IBLT(capacity=72, item_bytes=9)
    found = iblt.decode(sum(iblt.encode(items) for items in sites))
    assert list(found.items()) == sorted(Counter(item for items in sites for item in items).items())


def test_an_overfull_bag_says_so():
    iblt = IBLT(capacity=4, item_bytes=2)
    assert iblt.decode(iblt.encode(number.to_bytes(2) for number in range(500))) is None
