"""A digest of the code that a run depends on, so that `fedids compare` measures again after an edit or an upgrade."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from fedids_protocol.settings import Settings

_OWN_PACKAGES = ("fedids", "fedids_protocol", "fedids_networks", "fedids_client", "fedids_server", "fedids_sim")
_LIBRARIES = {"imbalanced-learn", "lightgbm", "numpy", "onnxruntime", "scikit-learn", "torch", "xgboost", "xgboost-cpu"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def of(settings: Settings | None) -> str:
    """Covers fedids, its learning libraries, and the outside members and strategy that the settings name."""
    installed = importlib.metadata.distributions()
    versions = sorted({(found.name, found.version) for found in installed if found.name in _LIBRARIES})
    files = [file for package in _OWN_PACKAGES for file in _package_files(package)]
    for path in [*settings.outside_members, settings.strategy] if settings else []:
        if ":" in path:
            files += _with_local_imports(path.partition(":")[0])
    digest = hashlib.sha256(repr(versions).encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _package_files(package: str) -> list[Path]:
    folders = getattr(_spec(package), "submodule_search_locations", [])
    return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))


def _with_local_imports(module: str) -> list[Path]:
    """The module's file, and those that it imports from its own package or from outside the installed libraries."""
    own_package = module.partition(".")[0]
    files: dict[str, Path] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in files or package in _OWN_PACKAGES or (package != own_package and _is_library(package)):
            continue
        if (spec := _spec(name)) and spec.origin and spec.origin.endswith(".py"):
            files[name] = Path(spec.origin)
            pending += [spec.parent or name, *_imported_names(files[name], spec.parent or "")]
    return [files[name] for name in sorted(files)]


def _imported_names(file: Path, package: str) -> Iterator[str]:
    """Some are not modules: `from a import b` may name either a module or an attribute."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _is_library(package: str) -> bool:
    """Also true of a package that is not installed, since it has no code to follow."""
    spec = None if package in sys.stdlib_module_names else _spec(package)
    if spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(_LIBRARY_FOLDERS.intersection(Path(place).parts) for place in places)


def _spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
