"""Python runs this at start-up when its folder is on PYTHONPATH. Nothing more is loaded until a framework is."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # Importing typing would cost every process several milliseconds.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _AfterImport:
    """Waits for the job's own import of a module, which must come after whatever variables the job sets."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[Any], None]]] = {}
        self._finding: set[str] = set()

    def __call__(self, name: str, action: "Callable[[Any], None]") -> None:
        if name in sys.modules:
            action(sys.modules[name])
            return
        self._waiting.setdefault(name, []).append(action)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # Another finder of this kind would ask us in turn.
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        loader: Any = spec.loader
        load = loader.exec_module

        def load_and_act(module: "Any") -> None:
            load(module)
            for action in self._waiting.pop(module.__name__, ()):
                action(module)

        loader.exec_module = load_and_act
        return spec


_after_import = _AfterImport()


def _observe(framework: "Any") -> None:
    try:
        importlib.import_module("onpar_job").observe(framework, _after_import)
    except Exception as error:  # An old Python, or a recorder that has ended and removed its files.
        sys.stderr.write(f"onpar: this process's steps are not recorded: {error!r}\n")


def _change(_: "Any") -> None:
    try:
        importlib.import_module("onpar_changes").install(_after_import)
    except Exception as error:
        sys.stderr.write(f"onpar: this process runs without its tuning: {error!r}\n")


def _run_the_hidden_one(here: str) -> None:
    """The user or the installation may have a sitecustomize too, which this file hides."""
    folders = [os.path.realpath(folder) for folder in sys.path]
    later = folders[folders.index(here) :] if here in folders else folders
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != here])
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


# A tuned job can be recorded, and then each copy of this file starts what lies beside it.
_here = os.path.dirname(os.path.realpath(__file__))
if os.path.exists(_here + "/onpar_changes"):
    _after_import("torch", _change)
if os.environ.get("ONPAR_JOB_SOCKET") and os.path.exists(_here + "/onpar_job"):
    _after_import("torch", _observe)
    _after_import("jax", _observe)
_run_the_hidden_one(_here)
