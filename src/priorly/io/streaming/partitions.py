"""Rows that are never in memory all at once, and the one way to learn from them: map and merge.

Dask runs the work. Statistics merge along a tree that depends on the number of partitions alone,
so neither the scheduler, nor a lost worker, nor a checkpoint changes one bit of a result.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError, unknown
from priorly.io.streaming.checkpoints import Journal
from priorly.io.tables.containers import standard
from priorly.numerics.compile.jit import thread_count
from priorly.numerics.random import generator
from priorly.numerics.threads import on_one_thread, slices
from priorly.progress import Progress

_FAN_IN = 8
# The driver gets at most this many statistics in a pass, and a checkpoint keeps each as it comes.
_BRANCHES = 16


class Located(NamedTuple):
    """A partition's table, with the name of its file and the place in it of each row."""

    table: Any
    name: str
    place: Callable[[int], str]


def add(a: Any, b: Any) -> Any:
    """Statistics merged by `+`, within plain tuples and dicts. None stands for no rows."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is tuple:
        return tuple(add(x, y) for x, y in zip(a, b, strict=True))
    if type(a) is dict:
        return {key: add(a.get(key), b.get(key)) for key in a | b}
    return a + b


class Held:
    """Rows in memory, as a single partition."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def map(self, step: Callable[..., tuple[Any, ...]]) -> "Held":
        return Held(*step(*self.arguments))

    def reduce(self, function: Callable[..., Any], label: str = "", **options: Any) -> Any:
        return function(*self.arguments)


@dataclass(frozen=True, eq=False)
class Partitions:
    """For each partition, the arguments of a call: Dask's delayed values, or constants.

    `meta` is a table's columns without rows, and `token` changes when the data do. A function that
    is given to a method runs on each partition that has rows, and may answer None.
    """

    pieces: list[tuple[Any, ...]]
    meta: Any
    token: str
    steps: tuple[Callable[..., Any], ...] = ()
    journal: Journal = field(default_factory=Journal)

    def __repr__(self) -> str:
        return f"<a table in {len(self.pieces):,} partitions>"

    def __getitem__(self, columns: Any) -> "Partitions":
        """One column of a scanned table, or a list of them."""
        for name in columns if isinstance(columns, list) else [columns]:
            if name not in self.meta:
                raise unknown("column", name, self.meta)
        return self.changed(lambda table: table[columns], columns)

    def changed(self, function: Callable[[Any], Any], salt: Any) -> "Partitions":
        """A scanned table with `function` applied. `salt` tells the function apart, in the token."""
        from dask import delayed

        def change(found: Located) -> Located:
            return found._replace(table=function(found.table)) if len(found.table) else found

        pieces = [(delayed(change)(piece),) for (piece,) in self.pieces]
        return Partitions(pieces, function(self.meta), f"{self.token} {salt!r}")

    def map(self, step: Callable[..., tuple[Any, ...] | None]) -> "Partitions":
        """`step` turns the arguments into others, or into None to pass a partition over."""
        return replace(self, steps=(*self.steps, step))

    def only(self, *places: int) -> "Partitions":
        """The partitions without the other arguments, which are then not read."""
        return replace(self, pieces=[tuple(piece[at] for at in places) for piece in self.pieces])

    def generator(self, random_state: Any) -> np.random.Generator:
        """A resumed fit gets the seed that it began with, even if it was given none."""
        if random_state is None:
            random_state = self.journal.once("seed", lambda: int(generator(None).integers(2**63)))
        return generator(random_state)

    def tasks(self, function: Callable[..., Any], numbered: bool = False) -> list[Any]:
        """A Dask task for each partition. With `numbered`, `function` takes its position first."""
        from dask import delayed

        # As one node of the graph, so that a worker is sent the function and its state once.
        job = delayed(_Job(self.steps, function, numbered), traverse=False)
        return [delayed(_run)(job, at, *piece) for at, piece in enumerate(self.pieces)]

    def first(self, function: Callable[..., Any], label: str) -> Any:
        """The answer of the first partition that gives one."""

        def search() -> Any:
            answers = (task.compute() for task in self.tasks(function))
            return next((found for found in answers if found is not None), None)

        return self.journal.once(self.journal.next_pass(label, None), search)

    def each(self, function: Callable[..., Any], label: str) -> Iterator[Any]:
        """The answers in order, with only a few in memory at a time."""
        tasks = self.tasks(function)
        with Progress(label, len(tasks)) as progress:
            for batch in slices(len(tasks), _workers()):
                found = _compute(tasks[batch], [1] * len(tasks[batch]), progress)
                yield from (answer for answer in found if answer is not None)

    def reduce(
        self,
        function: Callable[..., Any],
        label: str = "Reading",
        at: Any = None,
        numbered: bool = False,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """One pass: the `add` of all the answers, or None if there are none.

        `at` is an array that tells this pass from others, for a checkpoint. `finish` turns the total
        into something smaller before it leaves the workers.
        """
        from dask import delayed

        key, tasks = self.journal.next_pass(label, at), self.tasks(function, numbered)
        branches = slices(len(tasks), len(tasks) if finish else -(-len(tasks) // _BRANCHES))
        tops = [_tree(tasks[branch]) for branch in branches]
        if finish:
            tops = [delayed(_finish)(delayed(finish, traverse=False), tops[0])]
        sizes = [branch.stop - branch.start for branch in branches]
        keys = [f"{key}-{at}" for at in range(len(tops))]

        def whole() -> Any:
            found = {at: self.journal.get(k) for at, k in enumerate(keys) if self.journal.has(k)}
            left = [at for at in range(len(tops)) if at not in found]
            most = -(-2 * _workers() // sizes[0]) if self.journal.active else len(tops)
            with Progress(label, len(tasks)) as progress:
                progress.advance(sum(sizes[at] for at in found))
                for batch in (left[some] for some in slices(len(left), most)):
                    given = [tops[at] for at in batch], [sizes[at] for at in batch]
                    for at, answer in zip(batch, _compute(*given, progress), strict=True):
                        found[at] = self.journal.put(keys[at], answer)
            return functools.reduce(add, (found[at] for at in range(len(tops))))

        total = self.journal.once(key, whole)
        self.journal.drop(keys)
        return total


Source = Partitions | Held


def _tree(tasks: list[Any]) -> Any:
    from dask import delayed

    while len(tasks) > 1:
        tasks = [delayed(_add_all)(*tasks[some]) for some in slices(len(tasks), _FAN_IN)]
    return tasks[0]


def _add_all(*statistics: Any) -> Any:
    with on_one_thread():
        return functools.reduce(add, statistics)


def _finish(function: Callable[[Any], Any], total: Any) -> Any:
    return None if total is None else function(total)


def _client() -> Any:
    """The `distributed` client that Dask would use, if any."""
    from dask.base import get_scheduler

    return getattr(get_scheduler(), "__self__", None)


def _workers() -> int:
    client = _client()
    return thread_count() if client is None else max(sum(client.nthreads().values()), 1)


def _compute(tasks: list[Any], sizes: list[int], progress: Progress) -> Sequence[Any]:
    import dask
    from dask.callbacks import Callback

    if (client := _client()) is None:

        def count(key: Any, *others: Any) -> None:
            progress.advance(str(key).startswith(_run.__name__))

        # Given to this call alone: Dask's global list of callbacks is not safe across threads.
        own = [*Callback.active, Callback(posttask=count)._callback]
        return dask.compute(*tasks, callbacks=own)
    from distributed import as_completed

    futures = client.compute(tasks)
    by_key = {future.key: size for future, size in zip(futures, sizes, strict=True)}
    try:
        for future in as_completed(futures):
            if future.status == "error":
                future.result()
            progress.advance(by_key[future.key])
        return client.gather(futures)
    finally:
        client.cancel(futures)


class _Job:
    def __init__(self, steps: Sequence[Any], function: Callable[..., Any], numbered: bool) -> None:
        self.steps, self.function, self.numbered = steps, function, numbered

    def answer(self, at: int, arguments: Any) -> Any:
        for step in self.steps:
            if (arguments := step(*arguments)) is None:
                return None
        return self.function(*[at] * self.numbered, *arguments)


def _has_rows(value: Any) -> bool:
    return bool(getattr(value, "shape", ()))


def _run(job: _Job, at: int, *arguments: Any) -> Any:
    where = Located(None, f"partition {at}", lambda row: f"row {row} of it")
    if isinstance(arguments[0], Located):
        where = arguments[0]
    arguments = tuple(x.table if isinstance(x, Located) else standard(x) for x in arguments)
    lengths = {value.shape[0] for value in arguments if _has_rows(value)}
    if len(lengths) > 1:
        counts = " and ".join(f"{length:,}" for length in sorted(lengths))
        raise PriorlyError(f"{where.name} has {counts} rows in different arguments")
    if lengths == {0}:
        return None
    with on_one_thread():
        try:
            return job.answer(at, arguments)
        except PriorlyError as error:
            if not lengths:
                raise
            row, fault = _first_bad_row(job, at, arguments, lengths.pop()) or (None, str(error))
            place = where.name if row is None else f"{where.name}, {where.place(row)}"
            fault = fault if row is None else re.sub(r" in row \S+\b|(?<=^row) \d+", "", fault)
            raise PriorlyError(f"{place}: {fault}") from None


def _first_bad_row(job: _Job, at: int, arguments: Any, count: int) -> tuple[int, str] | None:
    """By bisection, so that it serves every model. None if no one row is to blame."""

    def fault(start: int, stop: int) -> str:
        some = (getattr(x, "iloc", x)[start:stop] if _has_rows(x) else x for x in arguments)
        try:
            job.answer(at, tuple(some))
        except PriorlyError as error:
            return str(error)
        return ""

    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if fault(start, middle) else (middle, stop)
    found = fault(start, stop)
    of_every_row = start == 0 and count > 1 and found == fault(count - 1, count)
    return (start, found) if found and not of_every_row else None


def sampled_rows(seed: int, partition: int, count: int, share: float) -> Any:
    """The positions of a partition's part of a sample."""
    return np.flatnonzero(np.random.default_rng([seed, partition]).random(count) < share)


def is_lazy(value: Any) -> bool:
    return type(value) is Partitions or hasattr(type(value), "__dask_graph__")
