"""The options of a command that can read its table a piece at a time, here or on a cluster."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.cli.options import Reading
from priorly.errors import NeedsMemoryError, PriorlyError, require
from priorly.io.files import total_bytes
from priorly.progress import notice

STREAMED_BYTES = 2**28
MOST_BYTES_IN_MEMORY = 2**31
_SECONDS_TO_CONNECT = 10


def _option(text: str, **settings: Any) -> Parameter:
    return Parameter(help=text, show_default=False, group="Large data", **settings)


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True)
class Streaming(Reading):
    stream: Annotated[
        bool | None,
        _option("Read a piece at a time; the default above 256 MB.", negative="--no-stream"),
    ] = None
    scheduler: Annotated[str | None, _option("The address of a Dask scheduler.")] = None
    checkpoint: Annotated[
        Path | None, _option("A folder for progress. Run the command again to resume.")
    ] = None

    def run(self, source: Path | None, command: Callable[["Streaming"], int]) -> int:
        """Run `command` with options that say whether to stream. None is a source that cannot be."""
        asked = bool(self.stream or self.scheduler or self.checkpoint)
        if asked and (self.stream is False or source is None):
            raise PriorlyError("--stream, --scheduler and --checkpoint need a table to stream")
        size = 0 if source is None else total_bytes(source)
        if not asked and (self.stream is False or size <= STREAMED_BYTES):
            return command(replace(self, stream=False))
        from priorly.io.streaming.checkpoints import checkpoint

        try:
            with contextlib.ExitStack() as stack:
                if self.scheduler is not None:
                    stack.enter_context(_connect(self.scheduler))
                if self.checkpoint is not None:
                    stack.enter_context(checkpoint(self.checkpoint))
                return command(replace(self, stream=True))
        except NeedsMemoryError as error:
            cause = f"{error.subject} needs the data in memory"
            if asked or size > MOST_BYTES_IN_MEMORY:
                raise PriorlyError(f"{cause}; --no-stream reads all of it at once") from None
            notice(f"{cause}, so all {size / 1e6:,.0f} MB are read at once")
            return command(replace(self, stream=False))

    def each_piece(self, source: Any, function: Callable[[Any], Any]) -> Any:
        """What `function` makes of an open file; or when streaming, of each piece of it in turn."""
        if not self.stream:
            return function(source)
        return source.each(function).each(lambda found: found, "Writing")

    def _opener(self) -> Any:
        from priorly.io.streaming.scanning import Scan

        return Scan if self.stream else super()._opener()


def _connect(address: str) -> Any:
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise PriorlyError(f"no Dask scheduler answers at {address}: {error}") from None
    if not client.nthreads():
        notice(f"the scheduler at {address} has no workers yet; waiting for one")
    return client


STREAMING = Streaming()
