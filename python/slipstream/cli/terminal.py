"""Everything that the commands print. Text never passes through Rich's markup, so a model's names stay text."""

import contextlib
import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from slipstream.text import printable
from slipstream.tools import OnProgress

JSON_FORMAT = 1
_GAP = "  "
_NARROWEST_COLUMN = 10

Cell = str | Text


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    unbounded = not stream.isatty() and "COLUMNS" not in os.environ  # A pipe or a file gets whole lines.
    plain = bool(os.environ.get("NO_COLOR"))
    return Console(file=stream, width=10_000 if unbounded else None, color_system=None if plain else "auto")


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(*parts: Cell, stderr: bool = False) -> None:
    _console(stderr).print(Text.assemble(*(styled(part) if isinstance(part, str) else part for part in parts)))


def _fit(widths: dict[int, int], headings: Sequence[str], room: int) -> None:
    """Narrows the widest text columns, then drops optional ones from the right, until the table fits."""
    natural = dict(widths)
    while sum(widths.values()) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(widths, key=lambda column: 0 if ">" in headings[column] else widths[column])
        optional = [column for column in widths if "?" in headings[column]]
        if optional and widths[widest] <= 2 * _NARROWEST_COLUMN:
            del widths[optional[-1]]
            widths.update({column: natural[column] for column in widths})
        elif widths[widest] > _NARROWEST_COLUMN:
            widths[widest] -= 1
        else:
            return


def _keep_end(cell: Text, width: int, mark: str) -> Text:
    if cell_len(cell.plain) <= width:
        return cell
    start = max(0, len(cell) - width)
    while cell_len(mark + cell.plain[start:]) > width:
        start += 1
    return Text(mark) + cell[start:]


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """In a heading, ">" marks a column of numbers, and "?" one that may be left out on a narrow terminal. With "<",
    cells are cut at the front: the names in a model are paths that all begin alike."""
    console = _console()
    lines = [[styled(heading.strip("?><"), "bold") for heading in headings]]
    lines += [[styled(cell) if isinstance(cell, str) else cell.copy() for cell in row] for row in rows]
    widths = {column: max(cell_len(line[column].plain) for line in lines) for column in range(len(headings))}
    _fit(widths, headings, console.width)
    has_ellipsis = console.encoding.startswith("utf")
    for line in lines:
        for column, width in widths.items():
            if "<" in headings[column]:
                line[column] = _keep_end(line[column], width, "…" if has_ellipsis else "")
            line[column].truncate(width, overflow="ellipsis" if has_ellipsis else "crop")
            line[column].align("right" if ">" in headings[column] else "left", width)
        joined = Text(_GAP).join(line[column] for column in widths)
        joined.rstrip()
        console.print(joined)


def _jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return _jsonable(vars(value))
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(**fields: Any) -> None:
    """Numbers that JSON cannot hold, infinity and NaN, become null."""
    print(json.dumps(_jsonable({"format": JSON_FORMAT, **fields}), indent=1))


@contextlib.contextmanager
def progress(subject: str) -> Iterator[OnProgress]:
    """A bar on a terminal's standard error. It is drawn only when told, so no thread disturbs a measurement."""
    console = _console(stderr=True)
    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    hidden = not console.is_interactive
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=hidden, redirect_stderr=False
    ) as bar:
        task = bar.add_task(printable(subject), total=1)
        bar.refresh()

        def update(activity: str, share: float) -> None:
            bar.update(task, description=printable(f"{subject}: {activity}"), completed=share, refresh=True)

        yield update
