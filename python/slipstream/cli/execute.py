"""slipstream exec"""

from typing import Annotated, Any

import typer

from slipstream.cli import arguments, terminal
from slipstream.delegate import Delegate
from slipstream.injection.launch import launch
from slipstream.text import count, placement

_NOTHING_SEEN = (
    "slipstream: the command created no interpreter that could be reached. Statically linked programs, the C++ API, "
    "CompiledModel and `python -I` or `-E` need the delegate added by hand."
)


def execute(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The application and its arguments.")],
    option: arguments.Option = None,
    threads: Annotated[
        int | None,
        typer.Option("--threads", "-t", min=1, max=arguments.MOST_THREADS, help="Overrides the application's count."),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Does not say what was accelerated.")] = False,
) -> None:
    """Runs an unmodified application with Slipstream added."""
    options = arguments.delegate_options(option) | ({"number-of-threads": threads} if threads else {})
    Delegate(options)  # A mistake in the options must show now, not deep inside the application.
    said: set[str] = set()

    def on_record(record: dict[str, Any]) -> None:
        report = record.get("report")
        outcome = f"{placement(report)}, {count(report['threads'], 'thread')}" if report else record["note"]
        line = f"slipstream: {record['model'] or 'a model in memory'}: {outcome}"
        if line not in said and not quiet:
            terminal.say(line, stderr=True)
        said.add(line)

    status = launch(command, options, on_record)
    if not said and not quiet:
        terminal.say(_NOTHING_SEEN, stderr=True)
    raise typer.Exit(status)
