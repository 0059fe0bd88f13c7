"""`--version`, what `--help` may import, and how errors become exit statuses."""

import importlib.metadata
import subprocess
import sys

import pytest

from fedids.errors import InputError
from fedids_certs.documents import IdentityError
from fedids_cli import main
from fedids_protocol.errors import ProtocolError
from fedids_protocol.version import PROTOCOL

HEAVY = ["cryptography", "flwr", "numpy", "onnxruntime", "pandas", "pyarrow", "pydantic", "torch"]


def output_without_heavy_libraries(*arguments):
    program = f"import sys; sys.modules |= dict.fromkeys({HEAVY}); from fedids_cli.main import main; main()"
    return subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)


def test_version_gives_the_release_and_the_protocol_without_heavy_imports():
    expected = f"fedids {importlib.metadata.version('fedids')}, protocol {PROTOCOL}\n"
    assert output_without_heavy_libraries("--version") == expected


@pytest.mark.parametrize(("command", "shown"), [([], "A federated intrusion detector"), (["simulate"], "--memory-mb")])
def test_help_needs_no_heavy_imports(command, shown):
    assert shown in output_without_heavy_libraries(*command, "--help")


def fail_with(monkeypatch, error):
    def app():
        raise error

    monkeypatch.setattr(main, "app", app)
    main.main()


@pytest.mark.parametrize(("kind", "status"), [(InputError, 2), (IdentityError, 2), (ProtocolError, 1), (OSError, 1)])
def test_an_error_for_users_is_one_printable_line(monkeypatch, capsys, kind, status):
    with pytest.raises(SystemExit) as exited:
        fail_with(monkeypatch, kind("no\x1bgood"))
    assert (exited.value.code, capsys.readouterr().err) == (status, "fedids: no\\x1bgood\n")


@pytest.mark.parametrize("kind", [ValueError, type("IdentityError", (Exception,), {})])
def test_any_other_error_keeps_its_traceback(monkeypatch, kind):
    with pytest.raises(kind):
        fail_with(monkeypatch, kind("a bug"))
