"""Hash the code that a run depends on, so that `fedids compare` measures again after an edit or an upgrade."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from fedids_protocol.settings import Settings

_OWN_PACKAGES = ("fedids", "fedids_protocol", "fedids_networks", "fedids_client", "fedids_server", "fedids_sim")
_LIBRARIES = {"imbalanced-learn", "lightgbm", "numpy", "onnxruntime", "scikit-learn", "torch", "xgboost", "xgboost-cpu"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def installation_hash() -> str:
    """Hash what every method depends on: the source of fedids, and the versions of its learning libraries."""
    installed = importlib.metadata.distributions()
    versions = sorted({(library.name, library.version) for library in installed if library.name in _LIBRARIES})
    files = [file for package in _OWN_PACKAGES for file in _package_files(package)]
    return _hash_files(files, salt=repr(versions))


def plugin_hash(settings: Settings) -> str:
    """Hash the user's own code: the members and the strategy that the settings name as `package.module:Class`."""
    files = []
    for name in (*settings.outside_members, settings.strategy):
        module, has_class, _ = name.partition(":")
        if has_class:
            files += _with_local_imports(module)
    return _hash_files(files)


def _hash_files(files: Iterable[Path], salt: str = "") -> str:
    sha256 = hashlib.sha256(salt.encode())
    for file in files:
        sha256.update(hashlib.sha256(file.read_bytes()).digest())
    return sha256.hexdigest()


def _package_files(package: str) -> list[Path]:
    folders = getattr(_find_spec(package), "submodule_search_locations", [])
    return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))


def _with_local_imports(module: str) -> list[Path]:
    """The module's file, and those that it imports from its own package or from outside the installed libraries."""
    own_package = _top_package(module)
    files: dict[str, Path] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        package = _top_package(name)
        if name in files or package in _OWN_PACKAGES:
            continue
        if package != own_package and _is_library(package):
            continue
        spec = _find_spec(name)
        if spec and spec.origin and spec.origin.endswith(".py"):
            files[name] = Path(spec.origin)
            pending.append(spec.parent or name)  # Importing a module runs its package's __init__.py too.
            pending += _imported_names(files[name], spec.parent or "")
    return [files[name] for name in sorted(files)]


def _top_package(module: str) -> str:
    return module.partition(".")[0]


def _imported_names(file: Path, package: str) -> Iterator[str]:
    """The absolute names that a file imports. Some are no modules, since `from a import b` may name an attribute."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _is_library(package: str) -> bool:
    """Whether the package is Python's own or an installed library. One that is missing counts too: it has no code."""
    spec = None if package in sys.stdlib_module_names else _find_spec(package)
    if spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(_LIBRARY_FOLDERS.intersection(Path(place).parts) for place in places)


def _find_spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
