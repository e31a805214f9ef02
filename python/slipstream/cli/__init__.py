"""The `slipstream` command. Its status is 0 on success, 1 if a check or a bound fails, and 2 on an error."""

import io
import os
import sys


def main() -> None:
    # Before numpy loads: its idle workers would spin beside the engines. Commands under `exec` do not inherit this.
    if sys.argv[1:2] != ["exec"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    from slipstream.cli.app import app
    from slipstream.errors import SlipstreamError
    from slipstream.text import printable

    try:
        app(prog_name="slipstream")
    except (SlipstreamError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}; check the path and its permissions"
        else:
            message = str(error) or "out of memory; try a smaller --shape"
        print(f"slipstream: {printable(message)}", file=sys.stderr)
        sys.exit(2)
