"""Runs at the start of every Python under `slipstream exec`, and patches each host when it is imported.

The application may use another Python than Slipstream was installed for, so this file imports little, and loads the
package by its path only when a host appears.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_HOST_MODULES = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite.python.interpreter")


def _execute(spec: Any) -> None:
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def _patch(host: ModuleType) -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        print("slipstream: this Python is older than 3.9, so it is not accelerated", file=sys.stderr)
        return
    if "slipstream" not in sys.modules:
        _execute(importlib.util.spec_from_file_location("slipstream", os.path.join(_HERE, "..", "..", "__init__.py")))
    importlib.import_module("slipstream.injection.python_hook").patch(host)


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _patch(module)


class _HostFinder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        if name not in _HOST_MODULES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _PatchingLoader(spec.loader)
                return spec
        return None


def _run_hidden_sitecustomize() -> None:
    """Runs the module of this name that this one hides, such as Debian's."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        _execute(spec)


sys.meta_path.insert(0, _HostFinder())
_run_hidden_sitecustomize()
