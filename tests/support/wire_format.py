"""Describes what crosses the network. Run as a script, it pins that for the present protocol number."""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic.json_schema import GenerateJsonSchema

import wire_examples
from fedids_protocol import messages, version
from fedids_protocol.model_versions import NEWEST_MODEL
from fedids_protocol.queries import AnyQuery
from fedids_protocol.secagg.masking import Masker
from fedids_protocol.transport import paths

ROOT = Path(__file__).parents[2]
COHORT = ["a", "b", "c"]
# Every field is always sent, so defaults make no difference on the wire. Nor do names and texts in the code.
NOT_ON_THE_WIRE = {"title", "description", "default", "required", "discriminator", "$defs"}


def pinned_file(protocol):
    return ROOT / f"tests/released/protocols/{protocol}.json"


def pinned(protocol):
    return json.loads(pinned_file(protocol).read_text())


def changelog_protocols(text=None):
    """By heading, the latest first, the numbers in each entry's lines `Protocol N.`. The entry of 0.1.0 has none."""
    _, *entries = re.split(r"(?m)^## ", text or (ROOT / "CHANGELOG.md").read_text())
    return {entry.splitlines()[0]: [int(n) for n in re.findall(r"(?m)^Protocol (\d+)\.$", entry)] for entry in entries}


def is_released(protocol, text=None):
    """Whether any entry of the changelog has this number, but for an unreleased one at the top."""
    entries = list(changelog_protocols(text).items())
    released = entries[1:] if "(unreleased)" in entries[0][0] else entries
    return any(protocol in numbers for _, numbers in released)


def advice():
    number = version.PROTOCOL
    if is_released(number):
        return (
            f"The wire format has changed, and protocol {number} is released. Raise PROTOCOL to {number + 1} in"
            f" fedids_protocol/version.py and in an unreleased entry of CHANGELOG.md, go on speaking {number} wherever"
            " a request states it, and then run: python tests/support/wire_format.py"
        )
    return (
        f"The wire format has changed. The number has already moved to {number} since the last release, so keep it,"
        " and run: python tests/support/wire_format.py"
    )


class _SchemaWithArrays(GenerateJsonSchema):
    def is_instance_schema(self, schema):
        return {"type": schema["cls"].__name__}


def _rules(path, schema, definitions):
    """A JSON schema as one line for each field, so that a change reads well in a diff."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    own = {}
    for key, value in schema.items():
        if key == "properties":
            for name, field in value.items():
                yield from _rules(f"{path}.{name}", field, definitions)
        elif key in ("anyOf", "oneOf", "prefixItems"):
            for position, part in enumerate(value):
                yield from _rules(f"{path}({position})", part, definitions)
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            yield from _rules(f"{path}[]", value, definitions)
        elif key not in {*NOT_ON_THE_WIRE, "$ref"}:
            own[key] = value
    if own:
        yield path, " ".join(f"{key}={value}" for key, value in sorted(own.items()))


def kind_of(model):
    return model.model_fields["kind"].default


def schemas():
    """Of every request, query and reply. A request's queries are listed by their own kinds."""
    requests = {
        messages.HELLO: messages.Hello,
        messages.TRAIN: messages.RoundRequest,
        messages.OFFER: messages.Offer,
        messages.STATUS: messages.StatusRequest,
        messages.FORGET: messages.Forget,
    }
    assert set(requests.values()) == set(messages.Request.__subclasses__()), "list the new request here"
    models = requests | {f"query {kind_of(query)}": query for query in AnyQuery.__args__}
    models |= {f"reply {kind_of(reply)}": reply for reply in messages.Reply.__args__}
    rules = {}
    for name, model in models.items():
        schema = model.model_json_schema(schema_generator=_SchemaWithArrays)
        if model is messages.RoundRequest:
            del schema["properties"]["queries"]["items"]
        rules.update(_rules(name, schema, schema.get("$defs", {})))
    return rules


def constants():
    return {
        "header": version.HEADER,
        "paths": sorted(value for name, value in vars(paths).items() if name.isupper()),
        "newest model": NEWEST_MODEL[version.PROTOCOL]._asdict(),
        "sha256 of an IBLT": hashlib.sha256(wire_examples.TABLE.encode([b"a", b"bcd"]).astype("<i8")).hexdigest(),
    }


def answer_to(request_bytes):
    """How a round's answer is summed, and what a site with fixed keys sends for fixed numbers."""
    request = messages.unpack(messages.RoundRequest, request_bytes)
    (query,) = request.queries
    keys = {site: X25519PrivateKey.from_private_bytes(32 * site.encode()) for site in COHORT}
    masker = Masker("b", keys["b"], {site: key.public_key() for site, key in keys.items()})
    arrays = [np.full(spec.shape, spec.bound / 3 if spec.bound else 3) for spec in request.sums()]
    return {
        "sums": [f"{name}: {spec.shape}, bound {spec.bound}, {spec.bits} bits" for name, spec in query.sums().items()],
        "sha256 of the masked": hashlib.sha256(b"".join(masker.mask(request, request_bytes, arrays))).hexdigest(),
    }


def describe():
    rounds = {}
    for query in wire_examples.queries():
        request = messages.pack(messages.RoundRequest(run="run", attempt=1, round=2, cohort=COHORT, queries=[query]))
        rounds[query.kind] = {"request": request.hex(), "answer": answer_to(request)}
    return {
        "constants": constants(),
        "schemas": schemas(),
        "rounds": rounds,
        "requests": {type(each).__name__: messages.pack(each).hex() for each in wire_examples.other_requests()},
        "replies": {reply.kind: messages.pack(reply).hex() for reply in wire_examples.replies()},
    }


if __name__ == "__main__":
    if is_released(version.PROTOCOL):
        sys.exit(f"Protocol {version.PROTOCOL} is released, so its file stays as it is. Raise the number first.")
    pinned_file(version.PROTOCOL).write_text(json.dumps(describe(), indent=1) + "\n")
