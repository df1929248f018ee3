"""The algebra of terms: what `+`, `-`, `*`, `:`, `/`, `^` and `|` mean between predictors."""

from collections.abc import Sequence
from dataclasses import dataclass

from priorly.errors import PriorlyError
from priorly.models.regression.formula.syntax import COMPARISONS, Node, column, parse

MOST_TERMS = 10_000

Term = tuple[Node, ...]
"""A product of variables. The empty product is the intercept."""


@dataclass(frozen=True)
class GroupTerm:
    """Terms whose coefficients vary together over the combinations of the `by` variables."""

    terms: tuple[Term, ...]
    by: Term

    @property
    def name(self) -> str:
        return ":".join(variable.text for variable in self.by)


@dataclass(frozen=True)
class Terms:
    response: Node
    fixed: tuple[Term, ...]
    groups: tuple[GroupTerm, ...]
    offsets: tuple[Node, ...]

    def predictor_columns(self) -> list[str]:
        products = [*self.fixed, self.offsets]
        for group in self.groups:
            products += [*group.terms, group.by]
        names = (name for product in products for node in product for name in node.columns())
        return list(dict.fromkeys(names))


def expand(formula: str, table_columns: Sequence[str]) -> Terms:
    """`table_columns` are what `.` stands for, less those that the response uses."""
    response, right = parse(formula)
    expander = _Expander([name for name in table_columns if name not in response.columns()])
    fixed = expander.model(right, outermost=True)
    return Terms(response, fixed, tuple(dict.fromkeys(expander.groups)), tuple(expander.offsets))


def _key(term: Term) -> frozenset[str]:
    return frozenset(variable.text for variable in term)


def _distinct(terms: list[Term]) -> list[Term]:
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        found.setdefault(_key(term), term)
    return list(found.values())


def _check_count(count: int) -> None:
    if count > MOST_TERMS:
        raise PriorlyError(f"the formula expands to more than {MOST_TERMS:,} terms")


def _product(left: list[Term], right: list[Term]) -> list[Term]:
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


class _Expander:
    def __init__(self, rest: list[str]) -> None:
        self._rest = rest
        self.groups: list[GroupTerm] = []
        self.offsets: list[Node] = []

    def model(self, node: Node, outermost: bool = False) -> tuple[Term, ...]:
        """A sum with an implied intercept, main effects first."""
        return tuple(sorted(self._sum(node, [()], outermost), key=len))

    def _sum(self, node: Node, implied: list[Term], outermost: bool = False) -> list[Term]:
        terms = {_key(term): term for term in implied}
        for adding, part in _summands(node):
            inside = _inside(part)
            if outermost and adding and part.is_call("offset"):
                self.offsets.append(part)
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
        blocks = [(term,) for term in terms] if node.operators == ("||",) else [terms]
        _check_count(len(blocks) * len(factors))
        self.groups += [GroupTerm(block, by) for by in factors for block in blocks]

    def _terms(self, node: Node) -> list[Term]:
        node = _inside(node)
        if node.kind == "rest":
            return [(column(name),) for name in self._rest]
        if node.kind == "column" or (node.kind == "call" and not node.is_call("offset", "cbind")):
            return [(node,)]
        first = node.operators[0] if node.operators else ""
        if node.kind == "sign" or first in ("+", "-"):
            return self._sum(node, [])
        if first in ("^", "**"):
            return self._power(node)
        if first in ("*", "/", ":"):
            terms = self._terms(node.parts[0])
            for operator, part in zip(node.operators, node.parts[1:], strict=True):
                terms = _combine(terms, operator, self._terms(part))
            return terms
        if first in ("|", "||"):
            raise PriorlyError(f"a group term is added on its own, in brackets: + ({node.text})")
        hint = (
            "; arithmetic goes inside I()" if node.kind == "number" or first in COMPARISONS else ""
        )
        hint = "; a column name goes in `backticks`" if node.kind == "text" else hint
        raise PriorlyError(f"{node.text} cannot stand here in a formula{hint}")

    def _power(self, node: Node) -> list[Term]:
        base, order = self._terms(node.parts[0]), node.parts[1].value
        if len(base) < 2:
            raise PriorlyError(f"in a formula, write a power as I({node.text})")
        if not isinstance(order, float) or order < 1 or not order.is_integer():
            raise PriorlyError(f"the order of interactions in {node.text} must be a whole number")
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _distinct(terms + _product(terms, base))
        return terms


def _combine(left: list[Term], operator: str, right: list[Term]) -> list[Term]:
    if operator == ":":
        return _product(left, right)
    if operator == "*":
        return _distinct(left + right + _product(left, right))
    outer = tuple(dict.fromkeys(variable for term in left for variable in term))
    return _distinct(left + _product([outer], right))
