"""Files that people give by mistake, known by their first bytes."""

import re

WORKBOOK = "it is a spreadsheet's workbook; save its sheet as CSV UTF-8"
_KINDS = {
    rb"\xa1\xb2(\xc3\xd4|\x3c\x4d)|(\xd4\xc3|\x4d\x3c)\xb2\xa1|\n\r\r\n.{4}(\x4d\x3c\x2b\x1a|\x1a\x2b\x3c\x4d)": (
        "it is a packet capture; make a log of it first, as with `zeek -r FILE`, and give the conn.log"
    ),
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types\]\.xml|_rels/|docProps/|xl/|mimetype)": WORKBOOK,
    rb"PK\x03\x04": "it is a zip archive; unpack it, or end its name with .zip",
    rb"\x1f\x8b": "it is packed with gzip; end its name with .gz",
    rb"\x28\xb5\x2f\xfd": "it is packed with zstd; end its name with .zst",
    rb"BZh\d1AY&SY": "it is packed with bzip2; end its name with .bz2",
    rb"\xfd7zXZ\0": "it is packed with xz; end its name with .xz",
    rb"\x04\x22\x4d\x18": "it is packed with lz4; end its name with .lz4",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "it is an archive of files; unpack it first",
    rb"\x0c\xa5[\x01\x02]\0|\xa5\x0c\0[\x01\x02]": "it is nfcapd's own file; print it with `nfdump -r FILE -o csv`",
    rb"\x83\x10\0\x20.{4}\xe5\x71\x2d\xcb": "it is Argus's own file; print it with ra, as docs/input.md shows",
    rb"SQLite format 3\0": "it is an SQLite database; export its table as CSV",
    rb"ARROW1\0|\x89HDF|\x93NUMPY|\x80[\x02-\x05]": "it is a program's binary table; save it as Parquet or as CSV",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "it is a document or a picture, not a table or a log",
    rb"\xff\xfe|\xfe\xff": "it is not UTF-8 text but UTF-16; save it as CSV UTF-8",
}
_PATTERNS = {re.compile(pattern, re.DOTALL): reason for pattern, reason in _KINDS.items()}


def describe_binary_file(head: bytes) -> str | None:
    """What a file that begins so is, and what to do with it. None for text, and for unknown kinds."""
    return next((reason for pattern, reason in _PATTERNS.items() if pattern.match(head)), None)
