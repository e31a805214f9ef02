"""Finds the user's own LiteRT, under any of its names."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
from dataclasses import dataclass
from typing import Any

from slipstream.errors import SlipstreamError


@dataclass(frozen=True)
class Host:
    distributions: tuple[str, ...]
    interpreter_module: str
    schema_module: str | None

    @property
    def package(self) -> str:
        return self.interpreter_module.partition(".")[0]

    @property
    def version(self) -> str:
        for name in self.distributions:
            try:
                return importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                continue
        return "unknown"


# In order of preference.
HOSTS = (
    Host(
        ("ai-edge-litert", "ai-edge-litert-nightly"), "ai_edge_litert.interpreter", "ai_edge_litert.schema_py_generated"
    ),
    Host(("tflite-runtime",), "tflite_runtime.interpreter", None),
    Host(
        ("tensorflow", "tensorflow-cpu"),
        "tensorflow.lite.python.interpreter",
        "tensorflow.lite.python.schema_py_generated",
    ),
)


def installed_hosts() -> list[Host]:
    """The hosts in this environment, found without importing them."""
    return [host for host in HOSTS if importlib.util.find_spec(host.package) is not None]


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SlipstreamError(f"{module} cannot be imported ({error}); try: pip install -U ai-edge-litert") from None


@functools.cache
def litert() -> Any:
    """The preferred host's module that holds `Interpreter` and `OpResolverType`."""
    for host in installed_hosts():
        if host.version.startswith("2.14.") and not importlib.metadata.version("numpy").startswith("1."):
            raise SlipstreamError(f"{host.package} {host.version} works only with numpy 1; run: pip install 'numpy<2'")
        return _import(host.interpreter_module)
    raise SlipstreamError("no LiteRT is installed in this Python environment; run: pip install ai-edge-litert")


@functools.cache
def schema() -> Any:
    """The classes that read and write .tflite files."""
    for host in installed_hosts():
        if host.schema_module:
            return _import(host.schema_module)
    raise SlipstreamError("reading and writing models needs LiteRT's schema; run: pip install ai-edge-litert")
