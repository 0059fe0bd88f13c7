"""Class names from the labels that researchers add to Zeek's and Argus's logs, which are more than a name."""

import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows.sensors import ARGUS, recognise
from fedids.parsing import cells
from fedids.readers.formats.zeek import LABEL_SEPARATOR

_LABEL = "label"
_ZEEK_DETAIL_COLUMNS = ("detailed-label", "det_label", "detailedlabel")
_ARGUS_CLASSES = ("botnet", "malware", "normal")


def class_column(table: pa.Table, name: str, *, is_flows: bool, is_chosen: bool) -> pa.ChunkedArray:
    """A table's label column as class names. Any but a labelled sensor's log has it unchanged.

    Args:
        table: A file's own rows.
        name: The label column.
        is_flows: Whether the rows are read as flows.
        is_chosen: Whether the user named the column. Naming Zeek's `label` asks for it without its detail.
    """
    if name == _LABEL and recognise(table.column_names) is ARGUS:
        return pa.chunked_array([cells.spellings(table[name]).map_values(_argus_class)])
    if is_flows and _LABEL in table.column_names and name in (_LABEL, *_ZEEK_DETAIL_COLUMNS):
        return _zeek_classes(table, with_detail=not (is_chosen and name == _LABEL))
    return table[name]


def _argus_class(label: str) -> str:
    """Stratosphere's labels, such as `flow=From-Botnet-V42-TCP-Google`, describe each flow in free text."""
    if not label.startswith("flow="):
        return label
    return next((name for name in _ARGUS_CLASSES if name in label.casefold()), "")


def _zeek_classes(table: pa.Table, *, with_detail: bool) -> pa.ChunkedArray:
    """The label, such as `Malicious`, and its detail are joined first, as some copies split them in the wrong place."""
    details = [name for name in _ZEEK_DETAIL_COLUMNS if name in table.column_names]
    columns = [pc.fill_null(table[name].cast(pa.string()), "") for name in (_LABEL, *details[:1])]
    joined = cells.spellings(pc.binary_join_element_wise(*columns, "\t"))
    return pa.chunked_array([joined.map_values(lambda text: _zeek_class(text, with_detail))])


def _zeek_class(joined: str, with_detail: bool) -> str:
    pieces = joined.replace(LABEL_SEPARATOR, "\t").split("\t")
    present = [piece.strip() for piece in pieces if cells.normalise_text(piece) not in cells.MISSING]
    if not present:
        return ""
    label, *details = present
    if label.casefold() == "unknown":
        return ""
    if with_detail and details and label.casefold() == "malicious":
        return "-".join(details)
    return label
