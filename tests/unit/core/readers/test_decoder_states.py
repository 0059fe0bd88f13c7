"""Each transition of the decoder's state machine, seen by the rows that come out and the lines that they are on."""

import pytest

from fedids.readers.decoder import Decoder

ZEEK_AB = "#fields\ta\tb\n"
ZEEK_AC = "#fields\ta\tc\n"
ZEEK_XY = "#fields\tx\ty\n"
NO_A = "has no column a"


def needs_column_a(columns):
    return None if "a" in columns else f"it {NO_A}"


def decode(blocks):
    """Each row by the number of its line, and the rejected lines."""
    decoder = Decoder(needs_column_a, rows_are_lines=True)
    batches = [batch for block in blocks for batch in decoder.feed(block.encode())]
    rows = {}
    for batch in batches:
        rows.update(zip(batch.line_numbers().tolist(), batch.table.to_pylist(), strict=True))
    return rows, [(line.line, line.reason) for batch in batches for line in batch.rejected]


CASES = {
    "a header and its rows": (
        "#path\tconn\n" + ZEEK_AB + "1\t2\n",
        {3: {"a": "1", "b": "2"}},
        [],
    ),
    "a new header replaces the layout": (
        ZEEK_AB + "1\t2\n#close\n#path\tconn\n" + ZEEK_AC + "3\t4\n",
        {2: {"a": "1", "b": "2"}, 6: {"a": "3", "c": "4"}},
        [],
    ),
    "a refused CSV header is a bad line, and the layout holds": (
        "a,volts,hertz\n1,2,3\nvolts,hertz\n4,5,6\n",
        {2: {"a": "1", "volts": "2", "hertz": "3"}, 4: {"a": "4", "volts": "5", "hertz": "6"}},
        [("volts,hertz", "has 2 fields, and the header has 3")],
    ),
    "a refused Zeek header drops the layout until the next": (
        ZEEK_AB + "1\t2\n" + ZEEK_XY + "p\tq\n" + ZEEK_AC + "5\t6\n",
        {2: {"a": "1", "b": "2"}, 6: {"a": "5", "c": "6"}},
        [("p\tq", NO_A)],
    ),
    "lines are skipped up to JSON": (
        ZEEK_XY + 'p\tq\n{"a": 1}\n',
        {3: {"a": 1}},
        [("p\tq", NO_A)],
    ),
    "JSON gives way to a Zeek header": (
        '{"a": 1}\n' + ZEEK_AB + "1\t2\n",
        {1: {"a": 1}, 3: {"a": "1", "b": "2"}},
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_transitions_in_one_block_and_line_by_line(case):
    text, rows, rejected = CASES[case]
    assert decode([text]) == (rows, rejected)
    assert decode(text.splitlines(keepends=True)) == (rows, rejected)


@pytest.mark.parametrize(("block", "row"), [(b"c;a\n3;4\n", {"c": "3", "a": "4"}), (b"3,4\n", {"a": "3", "b": "4"})])
def test_a_new_file_has_its_own_header_or_else_keeps_the_last(block, row):
    decoder = Decoder(needs_column_a)
    decoder.resume(b"a,b\n")
    (batch,) = decoder.feed(block, starts_file=True)
    assert batch.table.to_pylist() == [row]
