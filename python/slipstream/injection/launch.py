"""Starts an application with the hooks, and passes on what they record."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from slipstream.delegate import library_path, option_text
from slipstream.errors import SlipstreamError
from slipstream.injection import OPTIONS_VARIABLE, RECORD_FORMAT, RECORDS_VARIABLE

_POLL_SECONDS = 0.2
_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


def _preload_path(scratch: Path) -> Path:
    library = Path(library_path()).with_name("libslipstream_preload.so")
    if not library.is_file():
        raise SlipstreamError(f"{library} is missing; reinstall slipstream-delegate, or build slipstream_preload")
    if " " not in str(library) and ":" not in str(library):
        return library
    link = scratch / library.name  # LD_PRELOAD splits on both characters, and has no way to escape them.
    link.symlink_to(library)
    return link


def _environment(options: Mapping[str, object], scratch: Path) -> dict[str, str]:
    def joined(*parts: object) -> str:
        return ":".join(str(part) for part in parts if part)

    return {
        **os.environ,
        "SLIPSTREAM_LIBRARY": library_path(),
        OPTIONS_VARIABLE: "\n".join(f"{key}={option_text(value)}" for key, value in options.items()),
        RECORDS_VARIABLE: str(scratch),
        "PYTHONPATH": joined(Path(__file__).resolve().with_name("site"), os.environ.get("PYTHONPATH")),
        "LD_PRELOAD": joined(os.environ.get("LD_PRELOAD"), _preload_path(scratch)),
    }


def _in_the_foreground() -> bool:
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _forward_signals(child: subprocess.Popen[bytes]) -> None:
    def forward(number: int, _frame: object) -> None:
        if number in _FORWARDED or not _in_the_foreground():  # A terminal signals the child itself.
            child.send_signal(number)

    for number in (*_FORWARDED, *_FROM_THE_KEYBOARD):
        signal.signal(number, forward)


def _pass_on_records(folder: Path, on_record: Callable[[dict[str, Any]], None]) -> None:
    for path in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
        content = path.read_text("utf-8", errors="replace")
        path.unlink()
        try:
            record = json.loads(content)
        except ValueError:  # The disk was full. That is no reason to leave the application.
            continue
        if record.get("format") == RECORD_FORMAT:
            on_record(record)


def launch(command: Sequence[str], options: Mapping[str, object], on_record: Callable[[dict[str, Any]], None]) -> int:
    """Returns the command's status as a shell would give it."""
    with tempfile.TemporaryDirectory(prefix="slipstream-", ignore_cleanup_errors=True) as scratch:
        environment = _environment(options, Path(scratch))
        try:
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            hint = "put python before a script's name" if command[0].endswith(".py") else "check its name and PATH"
            raise SlipstreamError(f"cannot run {command[0]}: {error.strerror}; {hint}") from None
        _forward_signals(child)
        while True:
            try:
                status = child.wait(_POLL_SECONDS)
                return status if status >= 0 else 128 - status
            except subprocess.TimeoutExpired:
                continue
            finally:
                _pass_on_records(Path(scratch), on_record)
