"""A site called `plant` in the current folder, whose answers are read in the clear."""

import json
from pathlib import Path

import numpy as np

from fedids.features.binning import value_hash
from fedids.model import model_file
from fedids_certs.invitation import Release
from fedids_client.dispatch import Site
from fedids_client.policy.site_data import read_training_records
from fedids_client.policy.site_policy import Policy
from fedids_protocol.queries.schema import CountValues
from fedids_server.stages.schema.names import list_names
from samples import in_the_clear, meters

PLANT = Path("plant")


NOTE = "breach at Elm St RTU 10.2.0.13"


def table(rows=600, **columns):
    random = np.random.default_rng(5)
    return meters(rows).assign(**{name: random.choice(values, rows) for name, values in columns.items()})


def site():
    records = read_training_records(PLANT, Policy.read(PLANT))[0]
    return Site("plant", records, np.zeros(len(records), bool))


def class_names():
    """As they leave the site, and with the stand-in for a class that is not approved as it is learned."""
    return {label[1:].removeprefix("unnamed ") for label in in_the_clear(list_names(), [site()]).labels}


def counted(column, words):
    """Those of the words that the site counts, if a coordinator guesses their hashes."""
    rows = site().answer(CountValues(hashes={column: [value_hash(word.lower()) for word in words]})).rows
    return [word for word, count in zip(words, rows, strict=True) if count]


def changes():
    lines = map(json.loads, (PLANT / "audit.jsonl").read_text().splitlines())
    return [line["sharing"] for line in lines if "sharing" in line]


def edit(old, new):
    text = (PLANT / "site.toml").read_text()
    assert old in text
    (PLANT / "site.toml").write_text(text.replace(old, new))


def signed(packed, authority):
    release = Release(version=1, manifest_sha256=model_file.manifest_sha256(packed))
    return model_file.with_signature(packed, authority.sign(release).model_dump_json())


def adopt(packed, authority):
    (PLANT / "model.fedids").write_bytes(signed(packed, authority))
