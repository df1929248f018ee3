"""Lays traced values out as the table of instructions that the interpreter runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions import densities
from priorly.errors import PriorlyError
from priorly.inference.target import Target
from priorly.language import elementary, machine, matrix_steps, steps
from priorly.language.graph import Traced, ancestors, flatten_all, lift
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.compile.records import Callback

BLOCK = 512
MOST_OPERATIONS = 100_000
_LINE = 64
_FIXED, _VALUES, _ADJOINTS, _TABLE = range(4)
_CHEAP = (elementary.add, elementary.subtract, elementary.multiply, elementary.where)


class _Place(NamedTuple):
    """Bytes from the start of a region, and how far they move with each turn of a loop."""

    region: int
    start: int
    stride: int = 0

    def moved(self, entries: int, each_turn: int | None = None, width: int = 8) -> "_Place":
        stride = self.stride if each_turn is None else width * each_turn
        return _Place(self.region, self.start + width * entries, stride)


class Tape:
    """A program from a position to the sum of `terms` and its gradient, or else to `outputs`.

    `parameters` are the values that take the position's entries, in order.
    """

    def __init__(
        self,
        parameters: Sequence[Traced],
        terms: Sequence[Traced] = (),
        outputs: Sequence[Any] = (),
    ) -> None:
        self.dimension = sum(parameter.size for parameter in parameters)
        self._length, self._cost, self._turns = 0, 50.0, 1
        self._constants: list[Array] = []
        self._main: list[list[tuple[int, int]]] = []
        self._bodies: list[list[tuple[int, int]]] = []
        self._rows = self._main
        self._places: dict[int, _Place] = {}
        self._repeats: dict[tuple[int, int], _Place] = {}
        place = self._allocate(self.dimension)
        for parameter in parameters:
            self._places[parameter.serial], place = place, place.moved(parameter.size)
        for term in terms:
            self._add_term(term)
        self._output, self.width = None, self.dimension
        if outputs:
            joined = Traced("join", [whole := flatten_all(outputs)], whole.shape)
            self._compute([joined])
            self._output, self.width = self._places[joined.serial].start // 8, joined.size
        self._length += -self._length % 8
        table = np.array(self._bodies + self._main, np.int64).reshape(-1, 2)
        self._regions, self._words = table[:, 0].copy(), table[:, 1].copy()
        self.target = Target(self.dimension, self._context, self._cost)

    def outputs(self, positions: Matrix) -> Matrix:
        return self.target.run(positions, self.width)[1]

    def _context(self) -> Integers:
        length = self._length
        memory = np.zeros(2 * length + self._words.size + _LINE // 8)
        memory = memory[-memory.ctypes.data % _LINE // 8 :]
        base = memory.ctypes.data
        starts = np.array([0, base, base + 8 * length, base + 16 * length])
        table = memory[2 * length : 2 * length + self._words.size].view(np.int64)
        table[:] = self._words + starts[self._regions]
        answer = length if self._output is None else self._output
        program = machine.Program(
            machine.interpret.address,
            starts[_TABLE] + 8 * machine.WIDTH * len(self._bodies),
            len(self._main),
            self._output is None,
            memory[: self.dimension],
            memory[length : 2 * length if self._output is None else length],
            memory[answer : answer + self.width],
        )
        packed = machine.LAYOUT.pack(program)
        packed.record = program, self._constants
        return packed

    def _allocate(self, size: int, turns: int = 1) -> _Place:
        self._length += -self._length % 8 if size >= 8 else 0
        place = _Place(_VALUES, 8 * self._length, 8 * size if turns > 1 else 0)
        self._length += size * turns
        return place

    def _fix(self, array: Array) -> _Place:
        self._constants.append(array)
        return _Place(_FIXED, array.ctypes.data)

    def _emit(
        self, step: Callback, sizes: Sequence[int], places: Sequence[_Place], work: float
    ) -> None:
        """`work` is roughly the nanoseconds that the step takes, forward and back."""
        row = [(_FIXED, word) for word in (step.address, *sizes, 0, 0)[: 1 + machine.SIZES]]
        # Spare operands point to the result, which is how a derivative gets to reuse it.
        for region, start, stride in [*places, *[places[0]] * 4][: machine.OPERANDS]:
            adjoint = (_ADJOINTS, start) if region == _VALUES else (_FIXED, 0)
            row += [(region, start), adjoint, (_FIXED, stride)]
        self._rows.append(row)
        self._cost += self._turns * (10.0 + work)

    def _compute(self, roots: Sequence[Traced]) -> None:
        nodes = ancestors(roots, lambda node: node.serial not in self._places)
        if len(nodes) + len(self._places) > MOST_OPERATIONS:
            raise PriorlyError(
                f"the model has over {MOST_OPERATIONS:,} operations: replace Python loops with "
                "operations on whole arrays, or with m.scan"
            )
        for node in nodes:
            if node.serial in self._places:
                continue
            if node.kind in ("turn", "parameter"):
                raise PriorlyError(f"{node} was used outside the scan or the run that made it")
            self._places[node.serial] = self._lay_out(node, 1)

    def _spread(self, node: Traced, size: int, turns: int = 1) -> _Place:
        """The place of `size` entries: a single number is repeated, once for all that use it."""
        if node.size == size:
            return self._places[node.serial]
        if node.kind == "constant":
            return self._fix(np.full(size, node.detail.item()))
        if (node.serial, size) not in self._repeats:
            place = self._allocate(size, turns if node.in_scan else 1)
            rows, self._rows = self._rows, self._rows if node.in_scan else self._main
            self._emit(steps.repeat, [size], [place, self._places[node.serial]], 0.1 * size)
            self._rows, self._repeats[node.serial, size] = rows, place
        return self._repeats[node.serial, size]

    def _lay_out(self, node: Traced, turns: int) -> _Place:
        if node.kind == "constant":
            return self._fix(node.detail)
        if node.kind == "scan":
            return self._lay_out_scan(node)
        given = [self._places[part.serial] for part in node.inputs]
        if node.kind == "view":
            return given[0].moved(node.detail)
        out = self._allocate(node.size, turns)
        if node.kind == "entrywise":
            given = [self._spread(part, node.size, turns) for part in node.inputs]
            self._emit_entrywise(node, node.size, [out, *given])
        elif node.kind == "gather":
            self._emit(steps.gather, [node.size], [out, *given, self._fix(node.detail)], node.size)
        elif node.kind == "join":
            end = out
            for part, place in zip(node.inputs, given, strict=True):
                self._emit(steps.copy, [part.size], [end, place], 0.2 * part.size)
                end = end.moved(part.size)
        else:
            step = getattr(steps, node.kind, None) or getattr(matrix_steps, node.kind)
            sizes = node.detail
            work = {"project": 0.2 * node.inputs[0].size, "products": np.prod(sizes)}.get(
                node.kind, node.inputs[-1].size * (1 + sizes[-1] / 3 * (step is not steps.sum_rows))
            )
            self._emit(step, sizes, [out, *given], work if node.kind != "cumsum" else node.size)
        return out

    def _emit_entrywise(self, node: Traced, size: int, places: list[_Place]) -> None:
        step = steps.entrywise(node.detail, len(node.inputs))
        self._emit(step, [size], places, size * (0.4 if node.detail in _CHEAP else 2.5))

    def _open_loop(self, turns: int) -> None:
        self._rows, self._turns = [], turns

    def _close_loop(self, step: Callback, scratch: _Place, length: int) -> None:
        body, turns = self._rows, self._turns
        first = _Place(_TABLE, 8 * machine.WIDTH * len(self._bodies))
        self._bodies += body
        self._rows, self._turns = self._main, 1
        self._emit(step, [turns, len(body), length], [first, scratch], 0.0)

    def _lay_out_scan(self, node: Traced) -> _Place:
        (state, *rows), body, result = node.detail
        history, turns = self._allocate(node.size), node.shape[0] - 1
        self._emit(steps.copy, [state.size], [history, self._places[node.inputs[0].serial]], 0.0)
        self._places[state.serial] = history.moved(0, state.size)
        for slot, source in zip(rows, node.inputs[1:], strict=False):
            self._places[slot.serial] = self._places[source.serial].moved(0, slot.size)
        self._open_loop(turns)
        for part in body:
            self._places[part.serial] = self._lay_out(part, turns)
        following = history.moved(state.size, state.size)
        self._emit(steps.copy, [state.size], [following, self._places[result.serial]], 0.0)
        self._close_loop(machine.scan, history, 0)
        return history

    def _add_term(self, term: Traced) -> None:
        size = term.size
        step, operands, shared = _fuse(term)
        if size <= steps.MOST_SUMMED:
            self._compute(operands + shared)
            places = [self._spread(part, size) for part in operands]
            self._emit(step, [size], places + [self._places[x.serial] for x in shared], size)
            return

        def by_row(node: Traced) -> bool:
            whole = node.kind == "view" and node.inputs[0].size == size
            return node.size == size and (whole or node.kind in ("entrywise", "gather", "project"))

        reached = ancestors(operands, lambda x: by_row(x) and x.kind in ("entrywise", "view"))
        body = [node for node in reached if by_row(node)]
        sources = [x for node in body if node.kind in ("gather", "project") for x in node.inputs]
        self._compute([node for node in reached if not by_row(node)] + sources + shared)
        whole, rest = divmod(size, BLOCK)
        for first, rows, turns in [(0, BLOCK, whole), (size - rest, rest, 1)][: 1 + bool(rest)]:
            inside = {
                node.serial: self._spread(node, rows)
                if node.size == 1 and rows > 1
                else self._places[node.serial].moved(*((first, rows) if node.size > 1 else (0,)))
                for node in reached
                if not by_row(node)
            }
            self._open_loop(turns)
            scratch = self._allocate(0)
            for node in body:
                inside[node.serial] = self._lay_out_rows(node, inside, first, rows)
            places = [inside[x.serial] for x in operands] + [self._places[x.serial] for x in shared]
            self._emit(step, [rows], places, rows)
            self._close_loop(machine.blocks, scratch, self._length - scratch.start // 8)

    def _lay_out_rows(
        self, node: Traced, inside: dict[int, _Place], first: int, rows: int
    ) -> _Place:
        """The part of a value that one block of rows needs, in space that every block reuses."""
        if node.kind == "view":
            return inside[node.inputs[0].serial]
        out = self._allocate(rows)
        if node.kind == "entrywise":
            self._emit_entrywise(node, rows, [out, *(inside[x.serial] for x in node.inputs)])
            return out
        given = [self._places[part.serial] for part in node.inputs]
        if node.kind == "gather":
            picks = self._fix(node.detail).moved(first, rows, width=4)
            self._emit(steps.gather, [rows], [out, *given, picks], rows)
        else:
            places = [out, given[0].moved(first, rows), given[1]]
            work = 0.2 * rows * node.detail[1]
            self._emit(matrix_steps.project, [rows, *node.detail[1:]], places, work)
        return out


def _fuse(term: Traced) -> tuple[Callback, list[Traced], list[Traced]]:
    """The step that adds up a term, its operands with an entry for each row, and any others."""
    if term.kind == "entrywise" and term.detail is densities.normal and term.inputs[2].size == 1:
        return steps.normal_term, list(term.inputs[:2]), [term.inputs[2]]
    if term.kind == "entrywise" and term.detail is densities.bernoulli_logit:
        outcomes, logits = term.inputs
        known = outcomes.kind == "constant" and logits.kind != "constant"
        if known and ((outcomes.detail == 0) | (outcomes.detail == 1)).all():
            return steps.logit_term, [lift(2 * outcomes.detail - 1), logits], []
    return steps.term, [term], []
