"""The program behind `processes.py`: it imports everything once, and forks a `fedids` for each request.

Its arguments are the descriptor of a datagram socket, and any folders to import fedids from. A request on that socket
is four descriptors: a socket of its own, and the three standard streams.
"""

import gc
import importlib
import io
import json
import multiprocessing
import os
import pkgutil
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

PACKAGES = "fedids fedids_cli fedids_client fedids_detect fedids_protocol fedids_report fedids_server fedids_sim"
IMPORTED_ON_FIRST_USE = "onnx onnxruntime pyarrow.parquet pytest torch._dynamo torch.onnx"
_FORK = multiprocessing.get_context("fork")


def import_everything():
    for package in map(importlib.import_module, PACKAGES.split()):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for library in IMPORTED_ON_FIRST_USE.split():  # Last, when fedids has switched their telemetry off.
        importlib.import_module(library)


def serve(requests):
    """Until standard input ends, as it does when the process that started the server exits or dies."""
    while sys.stdin not in select.select([requests, sys.stdin], [], [])[0]:
        descriptors = socket.recv_fds(requests, 1, 4)[1]
        _FORK.Process(target=supervise, args=(requests, *descriptors)).start()
        for descriptor in descriptors:
            os.close(descriptor)
    for supervisor in multiprocessing.active_children():
        supervisor.terminate()


def supervise(requests, line_descriptor, *streams):
    """Start the command, and send its process id and then its exit status."""
    requests.close()
    line = socket.socket(fileno=line_descriptor)
    request = json.loads(line.makefile().readline())
    command = _FORK.Process(target=become_fedids, args=(line, streams), kwargs=request)
    command.start()
    signal.signal(signal.SIGTERM, lambda *_: command.kill())
    for descriptor in streams:
        os.close(descriptor)
    with suppress(BrokenPipeError):
        line.send(b"%12d" % command.pid)
        command.join()
        line.send(b"%12d" % command.exitcode)


def become_fedids(line, streams, *, arguments, cwd, environment, first):
    line.close()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin = sys.__stdin__ = io.TextIOWrapper(os.fdopen(0, "rb", closefd=False))
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", buffering=1, closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.update(environment)
    sys.argv = ["fedids", *arguments]
    exec(first, {})
    importlib.import_module("fedids_cli.main").main()


if __name__ == "__main__":
    sys.path[:0] = sys.argv[2:]
    sys.path.append(str(Path(__file__).with_name("inputs")))  # For the test files that `first` runs.
    gc.disable()
    import_everything()
    gc.freeze()  # Or a child's first collection would copy every page.
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
