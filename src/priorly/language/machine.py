"""The interpreter: it walks a table of instructions forward for values, then back for derivatives.

An instruction is a row of integers: the address of its step, three sizes, and five operands, of
which the first is the result. An operand is the address of its values, the address of their
adjoints (zero for a constant), and how many bytes both move with each turn of an enclosing loop.
Steps are callbacks, so a machine compiles and loads only those that its models use.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from priorly.inference.target import TARGET
from priorly.numerics.arrays import Integers, Vector
from priorly.numerics.compile.intrinsics import numbers_at, words_at
from priorly.numerics.compile.jit import inline
from priorly.numerics.compile.records import INT, Layout, Signature

SIZES, OPERANDS = 3, 5
WIDTH = 1 + SIZES + 3 * OPERANDS
FORWARD, BACKWARD, VALUE_ONLY = range(3)

STEP = Signature(INT, INT, INT)
"""(address of the instruction, turn of the loop, pass) to what it adds to the log-density."""
_call = STEP.call


@inline
def sizes(at: int) -> tuple[int, int, int]:
    words = words_at(at)
    return words[1], words[2], words[3]


@inline
def address(at: int, operand: int, turn: int) -> int:
    words = words_at(at)
    return words[4 + 3 * operand] + turn * words[6 + 3 * operand]


@inline
def value(at: int, operand: int, turn: int) -> Any:
    return numbers_at(address(at, operand, turn))


@inline
def adjoint(at: int, operand: int, turn: int) -> Any:
    words = words_at(at)
    return numbers_at(words[5 + 3 * operand] + turn * words[6 + 3 * operand])


@inline
def varies(at: int, operand: int) -> bool:
    return words_at(at)[5 + 3 * operand] != 0


@inline
def _run(first: int, count: int, turn: int, direction: int) -> float:
    total = 0.0
    for k in range(count):
        at = first + 8 * WIDTH * (count - 1 - k if direction == BACKWARD else k)
        total += _call(words_at(at)[0], (at, turn, direction))
    return total


@STEP.implement
def scan(at: int, unused: int, direction: int) -> float:
    """Run a body once for each turn. Each turn keeps its values for the way back."""
    turns, count, _ = sizes(at)
    for k in range(turns):
        _run(address(at, 0, 0), count, turns - 1 - k if direction == BACKWARD else k, direction)
    return 0.0


@STEP.implement
def blocks(at: int, unused: int, direction: int) -> float:
    """Sum a term over blocks of rows, going forward and back while each block is in the cache."""
    turns, count, length = sizes(at)
    total, adjoints = 0.0, adjoint(at, 1, 0)
    for turn in range(0 if direction == BACKWARD else turns):
        for i in range(length):
            adjoints[i] = 0.0
        total += _run(address(at, 0, 0), count, turn, direction)
        if direction == FORWARD:
            _run(address(at, 0, 0), count, turn, BACKWARD)
    return total


class Program(NamedTuple):
    """`answer` is the gradient, or the outputs of a program that is not to run `backward`."""

    callback: int
    first: int
    length: int
    backward: int
    position: Vector
    adjoints: Vector
    answer: Vector


LAYOUT = Layout(Program)
_unpack = LAYOUT.unpack


@TARGET.implement
def interpret(packed: Integers, position: Vector, out: Vector) -> float:
    program = _unpack(packed)
    for i in range(position.size):
        program.position[i] = position[i]
    for i in range(program.adjoints.size):
        program.adjoints[i] = 0.0
    both = program.backward != 0 and out.size > 0
    total = _run(program.first, program.length, 0, FORWARD if both else VALUE_ONLY)
    if both:
        _run(program.first, program.length, 0, BACKWARD)
    for i in range(out.size):
        out[i] = program.answer[i]
    return total
