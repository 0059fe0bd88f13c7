"""The destinations of alerts, and the choice between them by the value of `--out`."""

import os
import stat
import sys
from pathlib import Path

from fedids.errors import InputError
from fedids_detect.mqtt.broker import Broker
from fedids_detect.outputs.sinks.base import AlertLine, BusyError, Sink
from fedids_detect.outputs.sinks.files import FileSink, PipeSink, StdoutSink
from fedids_detect.outputs.sinks.mqtt import MqttSink
from fedids_detect.outputs.sinks.syslog import open_syslog

__all__ = ["AlertLine", "BusyError", "Sink", "open_sink"]


def open_sink(name: str, authority: Path | None, *, afresh: bool) -> Sink:
    """Open a destination.

    Args:
        name: The value of `--out`.
        authority: The certificate authority of a broker that uses TLS.
        afresh: For a replay without a state folder. That replaces a file, and needs a receiver to be up.

    Raises:
        InputError: If the name is malformed, or the destination cannot be used.
    """
    if Broker.is_named_by(name):
        return MqttSink(Broker(name, authority), must_be_up=afresh)
    if name == "syslog" or name.startswith(("syslog:", "syslog+tcp:")):
        return open_syslog(name, must_be_up=afresh)
    if "://" in name:
        raise InputError(f"--out {name}: choose a file, -, syslog, syslog://HOST:PORT, syslog+tcp://... or mqtt://...")
    if name == "-":
        return PipeSink(None) if _is_stdout_a_pipe() else StdoutSink()
    path = Path(name)
    return PipeSink(path) if path.is_fifo() else FileSink(path, afresh=afresh)


def _is_stdout_a_pipe() -> bool:
    try:
        mode = os.fstat(sys.stdout.fileno()).st_mode
    except OSError:  # It has been replaced by something that is no file.
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
