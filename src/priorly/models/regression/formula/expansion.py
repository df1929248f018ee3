"""The algebra of terms: what `+`, `-`, `*`, `:`, `/`, `^` and `|` mean between predictors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from priorly.errors import PriorlyError, unknown
from priorly.models.regression.formula.syntax import Node, column, columns_read, parse
from priorly.models.regression.terms.registry import TERM_KINDS

MOST_TERMS = 10_000
_PRODUCTS = ("*", "/", ":", "%in%")

Interaction = tuple[Node, ...]
"""A product of variables. The empty product is the intercept."""


@dataclass(frozen=True)
class GroupTerm:
    """Terms whose coefficients vary together over the combinations of the `by` variables."""

    terms: tuple[Interaction, ...]
    by: Interaction
    correlated: bool = True

    @property
    def name(self) -> str:
        return ":".join(variable.text for variable in self.by)


@dataclass(frozen=True)
class RightSide:
    """One predictor's formula. `calls` are its terms of the kinds in `TERM_KINDS`."""

    fixed: tuple[Interaction, ...]
    groups: tuple[GroupTerm, ...] = ()
    calls: tuple[Node, ...] = ()
    offsets: tuple[Node, ...] = ()

    def nodes(self) -> list[Node]:
        """Every variable, offset and label that it reads."""
        nodes = [*(node for term in self.fixed for node in term), *self.offsets]
        for group in self.groups:
            nodes += [*(node for term in group.terms for node in term), *group.by]
        return nodes + list(self.calls)


@dataclass(frozen=True)
class Formula:
    """A formula with its operators expanded, before it has met any data.

    `unnamed` are the table's columns that it does not spell out, which only a `.` brings in.
    """

    text: str
    response: Node
    sides: dict[str, RightSide]
    unnamed: frozenset[str]

    @property
    def variables(self) -> list[Node]:
        """The predictors that the terms multiply together."""
        terms: list[Interaction] = []
        for side in self.sides.values():
            terms += [*side.fixed, *(term for group in side.groups for term in group.terms)]
        return list(dict.fromkeys(node for term in terms for node in term))

    @property
    def groups(self) -> list[GroupTerm]:
        return [group for side in self.sides.values() for group in side.groups]

    @property
    def calls(self) -> list[Node]:
        return [call for side in self.sides.values() for call in side.calls]

    def nodes(self) -> list[Node]:
        return [node for side in self.sides.values() for node in side.nodes()]

    def without(self, columns: Collection[str]) -> "Formula":
        """The formula less every term that has one of some columns as a variable."""

        def kept(terms: tuple[Interaction, ...]) -> tuple[Interaction, ...]:
            return tuple(term for term in terms if _key(term).isdisjoint(columns))

        sides = {}
        for name, side in self.sides.items():
            groups = [replace(group, terms=kept(group.terms)) for group in side.groups]
            left = tuple(group for group in groups if group.terms)
            sides[name] = replace(side, fixed=kept(side.fixed), groups=left)
        return replace(self, sides=sides)

    def with_parameters(self, parameters: Sequence[str]) -> "Formula":
        """The formula with a side for each of a family's further parameters: an intercept, unless
        one is given.
        """
        for name in self.sides:
            if name and not parameters:
                raise PriorlyError(
                    f"{name} cannot have a formula: this family has no parameter that takes a formula"
                )
            if name and name not in parameters:
                raise unknown("parameter with a formula", name, parameters)
        sides = {name: self.sides.get(name, RightSide(((),))) for name in ("", *parameters)}
        return replace(self, sides=sides)


def expand(text: str, table_columns: Sequence[str]) -> Formula:
    """`table_columns` are what `.` stands for, less those that the response uses."""
    response, sides = parse(text, table_columns)
    rest = [name for name in table_columns if name not in response.columns()]
    expanded = {name: _Expander(rest).side(own) for name, own in sides.items()}
    return Formula(text, response, expanded, frozenset(rest) - set(columns_read(sides.values())))


def _key(term: Interaction) -> frozenset[str]:
    return frozenset(variable.text for variable in term)


def _distinct(terms: list[Interaction]) -> list[Interaction]:
    found: dict[frozenset[str], Interaction] = {}
    for term in terms:
        found.setdefault(_key(term), term)
    return list(found.values())


def _check_count(count: int) -> None:
    if count > MOST_TERMS:
        raise PriorlyError(f"the formula expands to more than {MOST_TERMS:,} terms")


def _product(left: list[Interaction], right: list[Interaction]) -> list[Interaction]:
    _check_count(len(left) * len(right) // 4)
    terms = _distinct([tuple(dict.fromkeys(a + b)) for a in left for b in right])
    _check_count(len(terms))
    return terms


def _inside(node: Node) -> Node:
    while node.kind == "brackets":
        node = node.parts[0]
    return node


def _summands(node: Node, adding: bool = True) -> list[tuple[bool, Node]]:
    """The parts of a sum, each with whether it is added or taken away."""
    if node.kind == "sign":
        return _summands(node.parts[0], adding == (node.value == "+"))
    if node.operators[:1] not in (("+",), ("-",)):
        return [(adding, node)]
    signed = zip(("+", *node.operators), node.parts, strict=True)
    return [item for sign, part in signed for item in _summands(part, adding == (sign == "+"))]


def _states_intercept(node: Node, adding: bool = True) -> list[bool]:
    """What each 0 and 1 among the terms says of the intercept. Brackets do not confine them."""
    node = _inside(node)
    if node.kind == "number":
        return [adding == (node.value == 1)]
    first = node.operators[0] if node.operators else ""
    if node.kind == "sign" or first in ("+", "-"):
        parts = _summands(node, adding)
    elif first in ("^", "**"):
        parts = [(adding, node.parts[0])]
    else:
        parts = [(adding, part) for part in node.parts if first in _PRODUCTS]
    return [stated for sign, part in parts for stated in _states_intercept(part, sign)]


class _Expander:
    def __init__(self, rest: list[str]) -> None:
        self._rest = rest
        self.groups: list[GroupTerm] = []
        self.calls: list[Node] = []
        self.offsets: list[Node] = []

    def side(self, node: Node) -> RightSide:
        fixed = self.model(node, outermost=True)
        groups, calls = tuple(dict.fromkeys(self.groups)), tuple(dict.fromkeys(self.calls))
        return RightSide(fixed, groups, calls, tuple(dict.fromkeys(self.offsets)))

    def model(self, node: Node, outermost: bool = False) -> tuple[Interaction, ...]:
        """A sum with an implied intercept, main effects first."""
        terms = self._sum(node, [()], outermost)
        if _states_intercept(node)[-1:] == [False]:
            terms = [term for term in terms if term]
        return tuple(sorted(terms, key=len))

    def _sum(
        self, node: Node, implied: list[Interaction], outermost: bool = False
    ) -> list[Interaction]:
        terms = {_key(term): term for term in implied}
        for adding, part in _summands(node):
            inside = _inside(part)
            if outermost and adding and part.is_call("offset"):
                self.offsets.append(part)
            elif outermost and adding and part.is_call(*TERM_KINDS):
                self.calls.append(part)
            elif outermost and adding and part is not inside and "|" in "".join(inside.operators):
                self._add_groups(inside)
            elif part.kind == "number" and part.value in (0, 1):
                terms.pop(frozenset(), None)
                terms |= {frozenset(): ()} if adding == (part.value == 1) else {}
            else:
                for term in self._terms(part):
                    if adding:
                        terms.setdefault(_key(term), term)
                    else:
                        terms.pop(_key(term), None)
            _check_count(len(terms) + len(self.groups))
        return list(terms.values())

    def _add_groups(self, node: Node) -> None:
        if len(node.parts) != 2:
            raise PriorlyError(f"the group term ({node.text}) has more than one '|'")
        terms, factors = self.model(node.parts[0]), self._terms(node.parts[1])
        if not terms or not all(factors):
            raise PriorlyError(f"the group term ({node.text}) needs something on each side of '|'")
        _check_count(len(terms) * len(factors))
        self.groups += [GroupTerm(terms, by, node.operators == ("|",)) for by in factors]

    def _terms(self, node: Node) -> list[Interaction]:
        node = _inside(node)
        if node.is_call(*TERM_KINDS):
            raise PriorlyError(f"{node.text} is a term that is added on its own: + {node.text}")
        if node.kind == "rest":
            return [(column(name),) for name in self._rest]
        if node.kind == "column" or (node.kind == "call" and not node.is_call("offset", "cbind")):
            return [(node,)]
        first = node.operators[0] if node.operators else ""
        if node.kind == "sign" or first in ("+", "-"):
            return self._sum(node, [])
        if first in ("^", "**"):
            return self._power(node)
        if first == "%in%" and (node.parts[-1].is_call("c") or node.parts[-1].kind == "text"):
            raise PriorlyError(f"in a formula, write a condition as I({node.text})")
        if first in _PRODUCTS:
            terms = self._terms(node.parts[0])
            for operator, part in zip(node.operators, node.parts[1:], strict=True):
                terms = _combine(terms, operator, self._terms(part))
            return terms
        if first in ("|", "||"):
            raise PriorlyError(f"a group term is added on its own, in brackets: + ({node.text})")
        hint = "; arithmetic goes inside I()" if node.kind == "number" or node.is_condition else ""
        hint = "; a column name goes in `backticks`" if node.kind == "text" else hint
        raise PriorlyError(f"{node.text} cannot stand here in a formula{hint}")

    def _power(self, node: Node) -> list[Interaction]:
        base, order = self._terms(node.parts[0]), node.parts[1].value
        if len(base) < 2:
            raise PriorlyError(f"in a formula, write a power as I({node.text})")
        if not isinstance(order, float) or order < 1 or not order.is_integer():
            raise PriorlyError(f"the order of interactions in {node.text} must be a whole number")
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _distinct(terms + _product(terms, base))
        return terms


def _combine(left: list[Interaction], operator: str, right: list[Interaction]) -> list[Interaction]:
    if operator == ":":
        return _product(left, right)
    if operator == "*":
        return _distinct(left + right + _product(left, right))
    if operator == "%in%":
        return _product(left, [_all_variables(right)])
    return _distinct(left + _product([_all_variables(left)], right))


def _all_variables(terms: list[Interaction]) -> Interaction:
    return tuple(dict.fromkeys(variable for term in terms for variable in term))
