from dataclasses import dataclass

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from fedids_protocol.errors import ProtocolError
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.secagg.masking import Masker, neighbours, unmask


@dataclass
class Asking:
    cohort: list
    total: AggregateSpec
    run: str = "run"
    attempt: int = 0
    round: int = 0

    def sums(self):
        return [self.total]


def maskers(count):
    keys = {f"site-{site}": X25519PrivateKey.generate() for site in range(count)}
    return {name: Masker(name, key, {n: k.public_key() for n, k in keys.items()}) for name, key in keys.items()}


def replies(sites, total, values, round=0):
    request = Asking(list(sites), total, round=round)
    return [site.mask(request, repr(request).encode(), [own]) for site, own in zip(sites.values(), values, strict=True)]


@given(st.integers(2, 50), st.integers(-40, 47), st.sampled_from([32, 64]), st.integers(0, 99))
def test_masked_sums_equal_plain_sums_to_the_stated_precision(count, exponent, bits, seed):
    random, total = np.random.default_rng(seed), AggregateSpec((30,), 10.0**exponent, bits)
    values = random.uniform(-1, 1, (count, 30)) * 10.0 ** random.integers(-12, 1, (count, 30)) * total.bound
    values[:, 0], values[:, 1] = total.bound, -total.bound
    (found,) = unmask([total], replies(maskers(count), total, values))
    float_rounding = np.abs(values).sum(axis=0) * count * 2.0**-52
    assert np.all(np.abs(found - values.sum(axis=0)) <= count * total.step(count) / 2 + float_rounding)
    assert total.step(count) <= total.bound * count * 2.0 ** (3 - bits)


@given(st.integers(2, 50), st.sampled_from([32, 64]), st.integers(0, 99))
def test_counts_are_exact(count, bits, seed):
    total = AggregateSpec((4, 3), bits=bits)
    values = np.random.default_rng(seed).integers(0, 2 ** (bits - 1) // count, (count, 4, 3))
    np.testing.assert_array_equal(unmask([total], replies(maskers(count), total, values))[0], values.sum(axis=0))


def test_one_reply_looks_like_noise_and_differs_each_trip():
    sites, total = maskers(3), AggregateSpec((4000,))
    first, second = (replies(sites, total, np.zeros((3, 4000)), trip)[0][0] for trip in (0, 1))
    bits = np.unpackbits(np.frombuffer(first, np.uint8))
    assert bits.mean() == pytest.approx(0.5, abs=0.01)
    assert np.mean(bits == np.unpackbits(np.frombuffer(second, np.uint8))) == pytest.approx(0.5, abs=0.01)


def test_a_missing_or_foreign_reply_is_noticed():
    total = AggregateSpec((3,))
    own, foreign = (replies(maskers(3), total, np.ones((3, 3))) for _ in range(2))
    for broken in (own[:2], [*own[:2], foreign[2]]):
        with pytest.raises(ProtocolError, match="did not unmask"):
            unmask([total], broken)


def test_a_stream_masks_only_one_answer():
    sites = maskers(2)
    replies(sites, AggregateSpec((1,)), np.ones((2, 1)))
    with pytest.raises(ProtocolError, match="used before"):
        replies(sites, AggregateSpec((1,)), np.zeros((2, 1)))


@pytest.mark.parametrize(
    ("total", "value"),
    [(AggregateSpec((1,), 1.0), 1.5), (AggregateSpec((1,), 1.0), np.nan), (AggregateSpec((1,)), 2**30)],
)
def test_a_value_that_would_overflow_is_refused(total, value):
    with pytest.raises(ProtocolError, match="overflow"):
        total.encode(np.array([value]), sites=3)


@given(st.integers(2, 50))
def test_neighbours_are_mutual_and_at_most_eight(count):
    cohort = [f"site-{site}" for site in range(count)]
    for site in cohort:
        assert len(neighbours(site, cohort)) == min(8, count - 1)
        assert all(site in neighbours(peer, cohort) for peer in neighbours(site, cohort))
