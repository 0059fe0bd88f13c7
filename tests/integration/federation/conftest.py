import pytest

from simulated import trained
from simulated.federation import SimulatedRig


@pytest.fixture
def rig(built_once, tmp_path):
    """A running federation of north, east, south and west, which has trained once."""
    with SimulatedRig(trained.copy_of(trained.on_meters, built_once, tmp_path)) as rig:
        rig.first_model, rig.first_sha256 = rig.model("north"), rig.sha256("north")
        rig.start_all()
        yield rig
