"""The tests' broker and detector process, which the benchmarks of speed borrow. Importing them needs pytest."""

import sys

from benchmarks.support.paths import REPOSITORY

sys.path.append(str(REPOSITORY / "tests/support"))
from detector_rig import Mosquitto, Running, as_json
from processes import start_afresh

__all__ = ["Mosquitto", "Running", "as_json", "start_afresh"]
