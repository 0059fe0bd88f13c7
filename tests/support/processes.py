"""`fedids` as a real process that a test can signal and kill, without the seconds that its imports take.

Each is forked from a server that has imported everything. So a test of what gets imported, or of a variable that a
library reads on import, starts `FEDIDS`, the installed program, instead.
"""

import atexit
import inspect
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock

_SOCKETS_VARIABLE = "FORK_SERVER_SOCKETS"
if _SOCKETS_VARIABLE not in os.environ:  # Workers inherit the folder from pytest's first process.
    os.environ[_SOCKETS_VARIABLE] = tempfile.mkdtemp(prefix="fork-servers-")
    atexit.register(shutil.rmtree, os.environ[_SOCKETS_VARIABLE])

FEDIDS = str(Path(sys.executable).with_name("fedids"))
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
_IN_TURN = """
import contextlib, io, json, sys
from fedids_cli.main import main
results = []
for sys.argv[1:] in {command_lines}:
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main()
        except SystemExit as stop:
            results.append([stop.code, errors.getvalue()])
print(json.dumps(results))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, "it did not happen in time"
        time.sleep(0.02)
    return found


class Process:
    """The part of `subprocess.Popen` that tests use. Leaving a `with` block kills the process."""

    def __init__(self, arguments, line):
        self.args, self.returncode, self._line = arguments, None, line
        self.pid = self._receive_number()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.wait()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._receive_number()
            self._line.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive_number(self):
        number = self._line.recv(12, socket.MSG_WAITALL)
        assert number, "the fork server has died"
        return int(number)


class ForkServer:
    """Starts on first use, and serves all of pytest's workers that know it by this name.

    `sources` are folders of another version of fedids, to import in place of this one.
    """

    def __init__(self, name, sources=()):
        self._address = Path(os.environ[_SOCKETS_VARIABLE], name)
        self._sources = sources

    def start(self, *arguments, cwd=".", env=None, stdin=None, stdout=None, stderr=None, first=""):
        """Start `fedids` with these arguments.

        `env` is added to `ENVIRONMENT`. The streams are open files or descriptors, such as an end of `os.pipe()`; by
        default the input is empty and the output is the test's. `first` runs in the child before the command: source
        text, a function at the top level of its file, or a `partial` of one with literals as arguments.
        """
        arguments = list(map(str, arguments))
        request = {
            "arguments": arguments,
            "cwd": str(Path(cwd).resolve()),
            "environment": {name: str(value) for name, value in (env or {}).items()},
            "first": first if isinstance(first, str) else _call_as_source(partial(first)),
        }
        line, far_end = socket.socketpair()
        with far_end, self._connect() as requests, Path(os.devnull).open() as empty:
            streams = [far_end, stdin or empty, stdout or 1, stderr or 2]
            socket.send_fds(requests, [b"+"], [s if isinstance(s, int) else s.fileno() for s in streams])
        line.sendall(json.dumps(request).encode() + b"\n")
        return Process(arguments, line)

    def run(self, *arguments, input="", timeout=300, **options):
        """Run `fedids` to its end. The result has `returncode`, and `stdout` and `stderr` as text."""
        with ExitStack() as stack:
            stdin, stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
            stdin.write(input)
            stdin.seek(0)
            with self.start(*arguments, stdin=stdin, stdout=stdout, stderr=stderr, **options) as process:
                process.wait(timeout)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(process.args, process.returncode, stdout.read(), stderr.read())

    def _connect(self):
        with FileLock(self._address.with_suffix(".lock")):
            if not self._address.exists():
                self._launch()
        requests = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        requests.connect(str(self._address))
        return requests

    def _launch(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
            requests.bind(str(self._address))
            program = [sys.executable, Path(__file__).with_name("fork_server.py"), str(requests.fileno())]
            server = subprocess.Popen(
                [*program, *self._sources],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                cwd=self._address.parent,  # Not a folder that a test may delete.
                env=ENVIRONMENT,
                pass_fds=[requests.fileno()],
            )
        atexit.register(server.communicate)  # This closes its input, and it then kills what is left.


def start_afresh(*arguments, program=(FEDIDS,), env=None, **options):
    """Like `start`, but in a new interpreter, which pays for its own imports."""
    return subprocess.Popen([*program, *map(str, arguments)], env=ENVIRONMENT | (env or {}), **options)


def run_afresh(command_lines, first=""):
    """Run the commands in turn in one new interpreter, after the source text `first`.

    Gives each one's exit status and errors.
    """
    program = first + _IN_TURN.format(command_lines=[list(map(str, line)) for line in command_lines])
    printed = subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT, text=True)
    return [tuple(result) for result in json.loads(printed.splitlines()[-1])]


def _call_as_source(call):
    function = f"runpy.run_path({inspect.getfile(call.func)!r})[{call.func.__name__!r}]"
    return f"import runpy; {function}(*{call.args!r}, **{call.keywords!r})"


_server = ForkServer("current")
start, run = _server.start, _server.run
