"""Adds Slipstream to an application that does not know of it.

`launch` starts the application with two hooks in its environment: `site/sitecustomize.py` for Python hosts, and
libslipstream_preload.so (preload/ in the source) for the C API. For each interpreter, a hook leaves a record in a
folder that `launch` watches: a JSON file with `format`, `model`, and either `report` or `note`.
"""

RECORD_FORMAT = 1
RECORDS_VARIABLE = "SLIPSTREAM_EXEC_RECORDS"  # The folder.
OPTIONS_VARIABLE = "SLIPSTREAM_EXEC_OPTIONS"  # The delegate's options, a KEY=VALUE on each line.
