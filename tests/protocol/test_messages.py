from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids_protocol import messages
from fedids_protocol.bag import Bag
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Request
from fedids_protocol.questions.trees import FitLeaves


def request(weights):
    return Request(run="r", attempt=0, trip=0, cohort=["a"], questions=[FitLeaves(head="h", weights=weights)])


def test_arrays_arrive_whole():
    weights = np.arange(6, dtype=np.float32).reshape(6, 1)
    arrived = messages.unpack(Request, messages.pack(request(weights))).questions[0]
    np.testing.assert_array_equal(arrived.weights, weights, strict=True)


@given(st.binary(max_size=40))
def test_noise_is_refused(noise):
    with pytest.raises(ProtocolError, match="malformed"):
        messages.unpack(Request, noise)


def test_an_array_that_is_not_finite_is_refused():
    with pytest.raises(ProtocolError, match="malformed"):
        messages.unpack(Request, messages.pack(request(np.array([[np.inf]]))))


@given(st.lists(st.sets(st.binary(max_size=9), max_size=12), min_size=1, max_size=6))
def test_a_summed_bag_gives_back_everybodys_items_sorted(sites):
    bag = Bag(capacity=72, item_bytes=9)
    found = bag.empty(sum(bag.fill(items) for items in sites))
    assert list(found.items()) == sorted(Counter(item for items in sites for item in items).items())


def test_an_overfull_bag_says_so():
    bag = Bag(capacity=4, item_bytes=2)
    assert bag.empty(bag.fill(number.to_bytes(2) for number in range(500))) is None
