"""The one progress bar, and one-line notices. Both go to standard error."""

import sys
import time
from typing import Any, Self

QUIET_SECONDS = 2.0


def notice(text: str) -> None:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    print(f"priorly: {shown}", file=sys.stderr, flush=True)


class Progress:
    """A bar that appears on a terminal once the work has lasted two seconds."""

    def __init__(self, label: str, total: float | None = None) -> None:
        self._label = label
        self._total = total
        self._done = 0.0
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def restart(self, label: str, total: float | None = None) -> None:
        """Begin the next stage of the same work."""
        self._label, self._total, self._done = label, total, 0.0
        self.advance(0)

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if self._bar is None:
            if time.monotonic() - self._started < QUIET_SECONDS or not sys.stderr.isatty():
                return
            self._bar = _start_bar()
        (task,) = self._bar.task_ids
        self._bar.update(task, description=self._label, total=self._total, completed=self._done)


def _start_bar() -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None)
    bar.start()
    return bar
