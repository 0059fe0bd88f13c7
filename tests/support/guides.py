"""The commands in the README and the guides."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(f"```(?:{language})\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page, language="sh"):
    """Without `fedids`, and without comments."""
    return re.findall(r"^fedids (.*?)(?: +#.*)?$", "".join(blocks(page, language)), re.MULTILINE)
