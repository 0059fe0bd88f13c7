"""Markers are planted at one site, and sought in every message, every unmasked sum and the model file."""

import hashlib
import io
import struct
import zipfile
from dataclasses import dataclass, field

import numpy as np
import pytest

from fedids import InputError
from fedids.space import value_hash
from fedids_client import safeguards
from fedids_protocol import flower
from fedids_protocol.questions.survey import Histograms
from fedids_server.driver import Driver
from fedids_sim.simulation import simulate
from fedids_sim.traffic import generate
from samples import QUICK, meters, written

WORDS = {
    "address column": "198.51.100.77",
    "address among categories": "203.0.113.99",
    "host name": "vault.secret.example",
    "rare category": "zebracorn",
    "text": "the night shift left the substation door open",
}
OUTLIER = 987654321.125


@dataclass
class Seen:
    blobs: list = field(default_factory=list)
    sums: list = field(default_factory=list)  # (question, totals)

    def finds_word(self, word):
        hashed = value_hash(word)
        digests = [hashlib.new(name, word.encode()) for name in ("md5", "sha1", "sha256")]
        forms = [word.encode(), hashed.to_bytes(6), hashed.to_bytes(6, "little"), str(hashed).encode()]
        forms += [form for digest in digests for form in (digest.digest()[:8], digest.hexdigest()[:16].encode())]
        return any(form in blob for form in forms for blob in self.everything())

    def finds_number(self, number):
        forms = [struct.pack("<d", number), struct.pack(">d", number), str(int(number)).encode()]
        histograms = [(question, totals[0]) for question, totals in self.sums if isinstance(question, Histograms)]
        for question, counts in histograms:  # Is any row counted anywhere near it?
            parts = np.split(counts, np.cumsum([len(edges) + 1 for edges in question.edges.values()]))
            for edges, rows in zip(question.edges.values(), parts, strict=False):
                if rows[1:-1][(edges[:-1] > number / 2) & (edges[:-1] < number * 2)].any():
                    return True
        return any(form in blob for form in forms for blob in self.everything())

    def everything(self):
        for question, totals in self.sums:
            yield from (total.tobytes() for total in totals)
            if hasattr(question, "bag"):
                yield from question.bag.empty(totals[0])
        yield from self.blobs


@pytest.fixture
def seen(monkeypatch):
    seen, carrying, trip = Seen(), flower.carrying, Driver.trip

    def overheard(driver, questions):
        totals = trip(driver, questions)
        seen.sums += zip(questions, totals, strict=True)
        return totals

    monkeypatch.setattr(flower, "carrying", lambda blob: seen.blobs.append(blob) or carrying(blob))
    monkeypatch.setattr(Driver, "trip", overheard)
    return seen


def train(files, seen):
    with zipfile.ZipFile(io.BytesIO(simulate(files, test_share=0, settings=QUICK).model_bytes)) as archive:
        seen.blobs += [archive.read(name) for name in archive.namelist()]


def planted(folder):
    tables = [meters(400, seed).assign(Peer="192.0.2.1", Remark="ok") for seed in range(3)]
    marked = tables[1]
    marked["Peer"] = WORDS["address column"]
    marked.loc[:29, "Proto"] = WORDS["address among categories"]
    marked.loc[30:59, "Proto"] = WORDS["host name"]
    marked.loc[60:62, "Proto"] = WORDS["rare category"]
    marked.loc[:49, "Remark"] = WORDS["text"]
    marked.loc[:2, "Volts"] = OUTLIER
    return written(folder, tables)


def test_no_marker_leaves_a_site(tmp_path, seen):
    train(planted(tmp_path), seen)
    assert seen.finds_word("udp"), "common values are shared, so the search must find one"
    assert [kind for kind, word in WORDS.items() if seen.finds_word(word)] == []
    assert not seen.finds_number(OUTLIER)


@pytest.mark.parametrize(
    ("safeguard", "exposed"),
    [
        ("is_address", ["address column", "address among categories", "host name"]),
        ("is_rare", ["rare category"]),
        ("is_free_text", ["text"]),
    ],
)
def test_without_its_safeguard_a_word_is_found(tmp_path, seen, monkeypatch, safeguard, exposed):
    monkeypatch.setattr(safeguards, safeguard, lambda value: False)
    train(planted(tmp_path), seen)
    assert [kind for kind, word in WORDS.items() if seen.finds_word(word)] == exposed


def test_without_clipping_the_outlier_is_found(tmp_path, seen, monkeypatch):
    monkeypatch.setattr(safeguards, "without_tails", lambda values: values)
    train(planted(tmp_path), seen)
    assert seen.finds_number(OUTLIER)


def test_no_address_of_a_flow_leaves_a_site(tmp_path, seen):
    files = [tmp_path / f"{site}.log" for site in range(3)]
    for site, file in enumerate(files):
        generate(file, 1000, site)
    train(files, seen)
    rows = [line.split("\t") for line in files[1].read_text().splitlines()[8:12]]
    assert [cell for row in rows for cell in (row[0], row[1], row[2], row[4]) if seen.finds_word(cell)] == []


def test_a_refusal_does_not_quote_the_sites_data(tmp_path, seen):
    tables = [meters(400, seed).astype({"Volts": object}) for seed in range(3)]
    tables[1].loc[5, "Volts"] = WORDS["address column"]
    with pytest.raises(InputError, match=r"site-1.csv: column 'volts' holds numbers, but '198.51.100.77'"):
        train(written(tmp_path, tables), seen)
    assert not seen.finds_word(WORDS["address column"])
