"""One Zeek log in two forms, such as conn.log and a JSON copy. Each flow is scored from whichever has it first."""

import numpy as np

from fedids.errors import InputError
from fedids.flows import normalise
from fedids.readers import probing
from fedids.readers.formats import jsonl, zeek
from fedids.readers.formats.base import Batch
from fedids_detect.sources.tail.positions import FLOW_HASH_BYTES, Position, Positions

_COMPARED_FLOWS = 256


def without_copied_flows(batch: Batch, position: Position, positions: Positions) -> Batch:
    """`batch` comes next after `position`, whose count of flows it advances."""
    if batch.format not in (zeek.FORMAT, jsonl.ZEEK_JSON) or not len(batch.table):
        return batch
    start = position.flows
    position.flows += len(batch.table)
    if start < _COMPARED_FLOWS and len(position.first_flows) == start * FLOW_HASH_BYTES:
        position.first_flows += _hashes(batch, _COMPARED_FLOWS - start)
    if not position.first_flows:
        return batch
    others = [other for other in positions.with_first_flow(position) if other.header != position.header]
    scored = max((other.flows for other in others if _agree(position, other)), default=0)
    return batch.without(np.arange(start, position.flows) < scored) if scored > start else batch


def _hashes(batch: Batch, most: int) -> bytes:
    table = batch.table.slice(0, most)
    try:
        record = normalise.readable_flows(table, len(table)).record
    except InputError:  # Zeek's other logs have no flows.
        return b""
    return probing.flow_hashes(record).astype(f"<u{FLOW_HASH_BYTES}").tobytes()


def _agree(one: Position, other: Position) -> bool:
    return one.first_flows.startswith(other.first_flows) or other.first_flows.startswith(one.first_flows)
