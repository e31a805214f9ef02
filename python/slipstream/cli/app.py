"""The list of commands."""

import typer

from slipstream.cli import bench, check, execute, explain, info, profile, run

app = typer.Typer(
    help="Is my model faster with Slipstream, are its answers the same, and what ran where?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("bench")(bench.bench)
app.command("check")(check.check)
app.command("explain")(explain.explain)
app.command("profile")(profile.profile)
app.command("run")(run.run)
app.command("exec", context_settings={"allow_interspersed_args": False})(execute.execute)
app.command("info")(info.info)
