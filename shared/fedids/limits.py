"""Sizes past which input is refused. docs/input.md lists them."""

MAX_COLUMNS = 2_000
MAX_CLASSES = 200
MAX_NAME_BYTES = 120
MAX_LINE_BYTES = 1 << 20
MAX_SITES = 500
MAX_MODEL_BYTES = 1 << 29
MAX_PACKING_RATIO = 500
