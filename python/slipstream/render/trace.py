"""A profile in the Trace Event format, which Perfetto opens."""

import json
from pathlib import Path
from typing import Any

from slipstream.tools.profiling import Profile

TRACE_FORMAT = 1


def trace(profile: Profile) -> str:
    """One mean inference: the steps end to end, each as long as it takes on average."""
    track = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = [
        {**track, "ph": "M", "name": "process_name", "args": {"name": Path(profile.model).name}},
        {**track, "ph": "M", "name": "thread_name", "args": {"name": f"mean of {profile.runs} inferences"}},
    ]
    slices = [(step.name or step.title, step.backend, step.ms, vars(step)) for step in profile.steps]
    start = 0  # Whole nanoseconds, so that rounding cannot make neighbours overlap.
    for name, category, ms, details in [*slices, ("outside the steps", "host", profile.outside_ms, {})]:
        length = round(ms * 1e6)
        times = {"ts": start / 1e3, "dur": length / 1e3}
        events.append({**track, "ph": "X", "name": name, "cat": category, **times, "args": details})
        start += length + 1
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms", "metadata": {"format": TRACE_FORMAT}})
