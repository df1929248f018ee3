"""The `priorly` command. Command files import the library inside their functions, so help is quick."""

import contextlib
import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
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
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)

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
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output may be in an encoding, such as cp1252, that lacks some characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _exiting_on_termination():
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
        _discard_output()
        return 0
    except OSError as error:
        # Files that fail are reported by name where they are read or written.
        if error.filename is not None or error.errno not in _NO_ROOM:
            raise
        _discard_output()
        print(f"priorly: error: cannot write the output: {error.strerror}", file=sys.stderr)
        return BAD_INPUT
    return status


def _discard_output() -> None:
    """Python flushes standard output again on exit, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _exiting_on_termination() -> Iterator[None]:
    """Let SIGTERM unwind the stack, so that a file half written is removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
