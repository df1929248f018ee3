"""The `priorly` command. Command files import the library inside their functions, so help is quick."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

import priorly
from priorly.cli.output import BAD_INPUT, one_line

# Each is a function or a group of commands, in the file of the same name.
COMMANDS = (
    "ab",
    "classify",
    "cluster",
    "compare",
    "finemap",
    "fit",
    "forecast",
    "predict",
    "query",
    "recommend",
    "reduce",
    "restore",
    "show",
    "slam",
    "speech",
    "suggest",
    "topics",
    "translate",
    "update",
)  # fmt: skip
_INTERRUPTED = 130

app = App(
    name="priorly",
    help="Bayesian machine learning: full posteriors, checked automatically, fast.",
    version=priorly.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _name in COMMANDS:
    app.command(getattr(import_module(f"priorly.cli.{_name}"), _name), name=_name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 bad input, 3 an answer that failed its check."""
    try:
        with warnings.catch_warnings():
            # Each command prints its verdict and sets the status, which says the same.
            warnings.simplefilter("ignore", priorly.CheckWarning)
            status = app(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
    except (priorly.PriorlyError, CycloptsError) as error:
        hint = " Put a formula, or a glob, in quotes." * isinstance(error, UnusedCliTokensError)
        print(f"priorly: error: {one_line(error)}{hint}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
