"""How formulas use a file's columns, which decides how each is read."""

from collections.abc import Iterator, Sequence

from priorly.io.tables.reader import TableFile
from priorly.models.regression.formula.expansion import Formula, expand
from priorly.models.regression.formula.syntax import Node, columns_of
from priorly.models.regression.formula.transforms import FACTOR_FUNCTIONS


def column_roles(
    texts: Sequence[str], weights: str | None, file: TableFile
) -> tuple[list[str], dict[str, str]]:
    """The columns to read, and the role of each that holds only labels or that no term keeps."""
    needs, weight_column = [columns_of(text) for text in texts], [weights] if weights else []
    columns = [*dict.fromkeys([*(name for named, _ in needs for name in named), *weight_column])]
    if any(has_rest for _, has_rest in needs):
        taken = {file.find(name) for name in columns}
        columns += [name for name in file.names if name not in taken]
    uses = [use for text in texts for use in _uses(expand(text, columns))]
    roles = dict.fromkeys(columns, "text") | {name: "labels" for name, _ in uses}
    values = {name for name, as_labels in uses if not as_labels}.union(weight_column)
    return columns, {name: role for name, role in roles.items() if name not in values}


def _uses(formula: Formula) -> Iterator[tuple[str, bool]]:
    """Each use of a column, and whether it is as labels."""
    offsets = [node for side in formula.sides.values() for node in side.offsets]
    for node in (formula.response, *formula.variables, *formula.calls, *offsets):
        yield from _uses_within(node, False)
    for group in formula.groups:
        for node in group.by:
            yield from _uses_within(node, True)


def _uses_within(node: Node, as_labels: bool) -> Iterator[tuple[str, bool]]:
    if node.kind == "column":
        yield str(node.value), as_labels
    takes_labels = node.is_match or node.is_call(*FACTOR_FUNCTIONS, "ordered")
    for part in node.parts:
        yield from _uses_within(part, takes_labels)
