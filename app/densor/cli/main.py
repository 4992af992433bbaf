"""The `densor` command.

Commands import what they need when they run, so that `--help` answers at once.
"""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence

from typer import Typer

from densor.cli import batch, demo, evaluate, models, remember, scan, serve, train
from densor.schemas.errors import DensorError

app = Typer(
    help="Learn the distribution of a table; serve anomaly scores, conditionals and synthetic records.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    rich_markup_mode=None,
    # Rich's tracebacks can show local variables, which hold records.
    pretty_exceptions_enable=False,
)
_COMMANDS = (scan.scan, demo.demo, train.train, serve.serve, batch.score, batch.impute, batch.sample)
for command in (*_COMMANDS, evaluate.evaluate, remember.remember):
    app.command()(command)
app.add_typer(models.app, name="models")


def main() -> None:
    # As an exception, SIGTERM lets unfinished output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting torch's objects on the way out would take a quarter of a short command's time.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A column's name may not fit the locale.
    run(sys.argv[1:])


def run(arguments: Sequence[str]) -> None:
    """Ends in SystemExit. Whatever the user can put right is one line on standard error."""
    try:
        app(arguments, prog_name="densor")
    except (DensorError, OSError) as error:
        from densor.cli.output import complain

        if isinstance(error, OSError) and error.filename:
            complain(f"{error.filename}: {error.strerror}")
        else:
            complain(str(error))
        sys.exit(1)
