"""The part of `slipstream exec` that runs inside a Python application."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from slipstream import attach
from slipstream.injection import OPTIONS_VARIABLE, RECORD_FORMAT, RECORDS_VARIABLE


def _record(arguments: Mapping[str, Any], **fields: object) -> None:
    model = os.fsdecode(arguments.get("model_path") or "")
    with contextlib.suppress(OSError, KeyError):  # The application may outlive the command that reads these.
        descriptor, path = tempfile.mkstemp(dir=os.environ[RECORDS_VARIABLE])
        with open(descriptor, "w") as file:
            json.dump({"format": RECORD_FORMAT, "model": model, **fields}, file)
        os.rename(path, path + ".json")


def _options() -> dict[str, str]:
    pairs = (line.partition("=") for line in os.environ.get(OPTIONS_VARIABLE, "").split("\n") if line)
    return {key: value for key, _, value in pairs}


def patch(host: Any) -> None:
    """Makes the host's `Interpreter`, and so its subclasses, add Slipstream."""
    original = host.Interpreter.__init__

    @functools.wraps(original)
    def constructor(self: Any, *args: Any, **kwargs: Any) -> None:
        arguments = attach.bind(original, args, kwargs)
        if attach.has_slipstream(arguments):
            original(self, *args, **kwargs)
            _record(arguments, note="the application adds Slipstream itself")
            return
        try:
            report = attach.construct(original, self, arguments, _options()).report()
        except (RuntimeError, ValueError) as error:
            failure = " ".join(str(error).split())
        else:
            _record(arguments, report=report)
            return
        original(self, *args, **kwargs)  # If the fault was not ours, the application gets its usual exception.
        _record(arguments, note=f"not accelerated: {failure}")

    host.Interpreter.__init__ = constructor
