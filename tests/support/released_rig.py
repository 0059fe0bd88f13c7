"""The released fedids, taken from git history, to make the files that users have stored."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from processes import ForkServer

RELEASE = "c88a47c"
_ROOT = Path(__file__).parents[2]
_SOURCES = ("shared", "certs", "client", "server", "simulations", "cli")


class Released:
    """`server` starts its processes, and `program` stands in for `fedids` in a command line."""

    def __init__(self, folder):
        archive = subprocess.run(["git", "archive", RELEASE, *_SOURCES], cwd=_ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        paths = [str(folder / name) for name in _SOURCES]
        start = f"import sys; sys.path[:0] = {paths!r}; from fedids_cli.main import main; main()"
        self.program = (sys.executable, "-c", start)
        self.server = ForkServer("released", paths)

    def run(self, *arguments, cwd="."):
        """What the command printed. It must succeed."""
        done = self.server.run(*arguments, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout
