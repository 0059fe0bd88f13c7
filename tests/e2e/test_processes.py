"""A forked `fedids` behaves as the installed one does, so that other tests may use it in its place."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

import processes


def describe_and_exit(status):
    print(os.getpid(), os.environ["GREETING"], os.path.realpath("."), sys.stdin.read())
    sys.exit(status)


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "absent.csv"], ["no-such-command"]])
def test_it_answers_as_the_installed_program_does(arguments, tmp_path):
    installed = subprocess.run([processes.FEDIDS, *arguments], cwd=tmp_path, capture_output=True, text=True)
    forked = processes.run(*arguments, cwd=tmp_path)
    assert (forked.returncode, forked.stdout, forked.stderr) == (
        installed.returncode,
        installed.stdout,
        installed.stderr,
    )


def test_it_gets_its_folder_environment_and_input(tmp_path):
    done = processes.run(cwd=tmp_path, env={"GREETING": "hello"}, input="rows", first=partial(describe_and_exit, 7))
    pid, *rest = done.stdout.split()
    assert (done.returncode, rest) == (7, ["hello", str(tmp_path), "rows"])
    assert int(pid) != os.getpid()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_ends_it_and_closes_its_pipe(number):
    reading, writing = os.pipe()
    with os.fdopen(reading) as output:
        with processes.start(stdout=writing, first="import signal; print('ready'); signal.pause()") as process:
            os.close(writing)
            assert output.readline() == "ready\n"
            assert process.poll() is None
            process.send_signal(number)
            assert process.wait(60) == -number
        assert output.read() == ""
