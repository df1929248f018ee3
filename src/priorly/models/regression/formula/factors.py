"""The functions that make a factor: `factor` of labels, `cut` of numbers, and `ifelse` of texts."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, unknown
from priorly.io.tables.columns import Labels, as_labels, take
from priorly.io.tables.labels import Lookup
from priorly.models.population import Population
from priorly.models.regression.formula.arguments import as_tuple, call_options, increasing_numbers
from priorly.models.regression.formula.syntax import Node
from priorly.numerics.arrays import Array, Integers, Vector

MOST_INTERVALS = 1000


def factor_options(call: Node) -> dict[str, Any]:
    """`ref`, `levels` and `labels`. A list in second place gives the levels, as it does in R."""
    options = call_options(call, {"ref": None, "labels": None, "levels": None})
    if isinstance(options["ref"], tuple) and options["levels"] is None:
        options |= {"ref": None, "levels": options["ref"]}
    return options


def listed_codes(call: Node, labels: Labels, listed: Sequence[Any]) -> Integers:
    """Each row's place among the `listed` levels, or -1."""
    if len(set(listed)) < len(listed):
        raise PriorlyError(f"{call.text} lists a level twice")
    return labels.recode(Lookup(listed))


def named_levels(call: Node, levels: Sequence[Any], names: Any) -> list[Any]:
    """The `labels=` of a call, if it has them, in place of its levels."""
    names = levels if names is None else as_tuple(names)
    if len(set(names)) != len(levels) or len(names) != len(levels):
        raise PriorlyError(f"{call.text} needs {len(levels)} distinct labels, one for each level")
    return [int(name) if isinstance(name, float) and name.is_integer() else name for name in names]


def occurring(codes: Integers, levels: list[Any]) -> Labels:
    """Labels without the levels that no row has."""
    return as_labels(take(Labels(codes, levels), np.ones(len(codes), bool)))


def with_reference(call: Node, labels: Labels, reference: Any) -> Labels:
    if (code := Lookup(labels.levels).get(reference)) < 0:
        raise unknown(f"level of {call.parts[0].text}", reference, labels.levels)
    return labels.led_by(labels.levels[code])


def choose_labels(condition: Array, first: Labels, second: Labels) -> Labels:
    """`first` where the condition holds, and `second` elsewhere."""
    first_values, second_values = (
        np.array([*labels.levels, None], object)[labels.codes] for labels in (first, second)
    )
    return as_labels(np.where(condition, first_values, second_values))


def _cut_options(call: Node) -> dict[str, Any]:
    defaults = {"breaks": None, "labels": None, "include.lowest": False, "right": True}
    return call_options(call, defaults)


def learn_breaks(call: Node, x: Population) -> Vector:
    """The breaks that `cut` lists, or those of so many equal intervals over the data."""
    breaks = _cut_options(call)["breaks"]
    if isinstance(breaks, tuple) and len(breaks) > 1:
        return np.array(increasing_numbers(breaks, "the breaks"))
    if breaks not in range(2, MOST_INTERVALS + 1):
        raise PriorlyError(
            f"give the breaks, as in c(0, 18, 65, Inf), or from 2 to {MOST_INTERVALS:,} intervals"
        )
    low, high = x.quantiles(np.array([0.0, 1.0]))
    if low == high:
        raise PriorlyError("equal intervals need a column that varies")
    # R moves the outer breaks out by a thousandth of the range, so that both ends fall inside.
    margin = (high - low) / 1000
    return np.r_[low - margin, np.linspace(low, high, int(breaks) + 1)[1:-1], high + margin]


def interval_codes(call: Node, x: Vector, breaks: Vector) -> Integers:
    """The interval of each number, or -1 if it is in none."""
    options = _cut_options(call)
    codes = np.searchsorted(breaks, x, "left" if options["right"] else "right") - 1
    codes[codes == breaks.size - 1] = -1
    if options["include.lowest"]:
        codes[x == breaks[0]], codes[x == breaks[-1]] = 0, breaks.size - 2
    return codes


def interval_names(call: Node, breaks: Vector) -> list[Any]:
    """Names such as (0,18], with the fewest digits from 3 that tell the breaks apart."""
    options = _cut_options(call)
    for digits in range(3, 18):
        ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    opening, closing = ("(", "]") if options["right"] else ("[", ")")
    names = [f"{opening}{low},{high}{closing}" for low, high in itertools.pairwise(ends)]
    if options["include.lowest"]:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    return named_levels(call, names, options["labels"])
