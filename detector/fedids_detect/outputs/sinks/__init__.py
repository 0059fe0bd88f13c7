"""Where alerts go."""

import os
import stat
import sys
from pathlib import Path

from fedids.errors import InputError
from fedids_detect.mqtt.broker import Broker
from fedids_detect.outputs.sinks.base import BusyError, Sink
from fedids_detect.outputs.sinks.files import FileSink, PipeSink, StdoutSink
from fedids_detect.outputs.sinks.mqtt import MqttSink
from fedids_detect.outputs.sinks.syslog import open_syslog

__all__ = ["BusyError", "Sink", "open_sink"]


def open_sink(name: str, authority: Path | None, *, afresh: bool) -> Sink:
    """`afresh` is for a replay without a state folder. It replaces a file, and needs its receiver to be up."""
    if Broker.is_named_by(name):
        return MqttSink(Broker(name, authority), must_be_up=afresh)
    if name == "syslog" or name.startswith(("syslog:", "syslog+tcp:")):
        return open_syslog(name, must_be_up=afresh)
    if "://" in name:
        raise InputError(f"--out {name}: choose a file, -, syslog, syslog://HOST:PORT, syslog+tcp://... or mqtt://...")
    if name == "-":
        return PipeSink(None) if _is_stdout_a_pipe() else StdoutSink()
    return PipeSink(Path(name)) if Path(name).is_fifo() else FileSink(Path(name), afresh)


def _is_stdout_a_pipe() -> bool:
    try:
        mode = os.fstat(sys.stdout.fileno()).st_mode
    except OSError:  # It has been replaced by something that is no file.
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
