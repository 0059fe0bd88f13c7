"""The released fedids, taken from git history, to make the files that users have stored."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE = "c88a47c"
_ROOT = Path(__file__).parents[2]
_SOURCES = ("shared", "certs", "client", "server", "simulations", "cli")


class Released:
    """`program` stands in for `fedids` in a command line."""

    def __init__(self, folder):
        archive = subprocess.run(["git", "archive", RELEASE, *_SOURCES], cwd=_ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        paths = [str(folder / name) for name in _SOURCES]
        start = f"import sys; sys.path[:0] = {paths!r}; from fedids_cli.main import main; main()"
        self.program = (sys.executable, "-c", start)

    def run(self, *arguments, cwd=None):
        """What the command printed. It must succeed."""
        done = subprocess.run([*self.program, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout
