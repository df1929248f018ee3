"""Format 1's regressions, which held a formula's text and their columns' names, but not the columns.

Each name, such as `x:f[b]`, spells out the variables and levels that its column multiplies. So the
columns are recovered from the names, whatever the formula's operators have since come to mean.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from priorly.io.saving.format1.formulas import Piece, read_formula
from priorly.io.saving.schema import require
from priorly.io.saving.values import BUILDERS

# A column with one of these names stood in backticks.
_RESERVED = "Intercept coefficients sd cor sigma dispersion dof shape precision gap threshold"
_REGRESSIONS = ("Regression", "LinearRegression", "LogisticRegression", "PoissonRegression")


def upgrade_state(estimator: str, state: dict[str, Any]) -> None:
    """Rewrite, in place, a state whose parts are already records."""
    structure = None
    if estimator in _REGRESSIONS and state:
        fit = state["fitted_"]["fields"]
        structure = fit["structure"]["fields"]
        predictors = [
            _record(
                "Predictor",
                coefficients=_coefficients(structure, suffix),
                random_terms=[_group_term(own, suffix) for own in structure["groupings"]],
                design=0,
            )
            for suffix in structure["outcomes"]
        ]
        fit["structure"] = _record("Structure", predictors=predictors, classes=structure["classes"])
    elif "design_" in state:
        structure = {
            "columns": state["columns_"],
            "has_intercept": True,
            "related": [],
            "groupings": [],
        }
    if structure is not None and "design_" in state:
        state["design_"] = _design(state["design_"]["fields"], structure)


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    return {"record": name, "fields": fields}


def _tuple(items: Iterable[Any]) -> dict[str, Any]:
    return {"kind": "tuple", "of": list(items)}


def _plain(tree: Any) -> Any:
    """A value that holds no array and no record."""
    if isinstance(tree, list):
        return [_plain(item) for item in tree]
    return BUILDERS[tree["kind"]](*_plain(tree["of"])) if isinstance(tree, dict) else tree


def _coefficients(structure: dict[str, Any], suffix: str) -> dict[str, Any]:
    kept = {name: structure[name] for name in ("columns", "has_intercept", "related")}
    return _record("Coefficients", **kept, suffix=suffix)


def _group_term(grouping: dict[str, Any], suffix: str) -> dict[str, Any]:
    kept = {name: grouping["fields"][name] for name in ("name", "columns", "levels")}
    return _record("GroupTerm", **kept, suffix=suffix)


def _design(design: dict[str, Any], structure: dict[str, Any]) -> dict[str, Any]:
    response, right = read_formula(design["formula"])
    pieces = {name: Piece("column", name, name) for name in design["table_columns"]}
    pieces |= {piece.text: piece for piece in _variables(right)}
    spellings: dict[str, tuple[str, int]] = {}
    for text, levels in _plain(design["levels"]).items():
        spellings |= {f"{text}[{level}]": (text, at) for at, level in enumerate(levels)}
    for text, width in _plain(design["widths"]).items():
        require(width <= 1000, "a basis is too wide")
        plain = {f"`{text}`" if text in _RESERVED.split() else text: (text, 0)}
        spellings |= {f"{text}[{at + 1}]": (text, at) for at in range(width)} if width else plain

    def products(names: list[str]) -> list[dict[str, Any]]:
        columns = [
            [spellings[part] for part in _split(name, spellings)] if name != "Intercept" else []
            for name in names
        ]
        return [
            _record(
                "ColumnProduct",
                variables=_tuple(_expression(pieces[text]) for text in texts),
                columns=[[at for _, at in column] for column in own],
            )
            for texts, own in itertools.groupby(
                columns, lambda column: [text for text, _ in column]
            )
        ]

    terms = [
        _record(
            "TermDesign",
            term=_group_term(own, ""),
            by=_tuple(_expression(pieces[text]) for text in _split(own["fields"]["name"], pieces)),
            products=products(own["fields"]["columns"]),
        )
        for own in structure["groupings"]
    ]
    predictor = _record(
        "PredictorDesign",
        coefficients=_coefficients(structure, ""),
        products=products(structure["columns"]),
        offsets=_tuple(map(_expression, _offsets(right))),
        terms=terms,
    )
    kept = {name: design[name] for name in ("formula", "constants", "levels", "widths")}
    return _record("Design", response=_expression(response), predictors=[predictor], **kept)


def _variables(piece: Piece) -> Iterator[Piece]:
    """The columns and calls that the operators of a right side combine."""
    if piece.kind in ("column", "call"):
        yield piece
    else:
        for part in piece.parts:
            yield from _variables(part)


def _offsets(right: Piece) -> list[Piece]:
    return [piece for piece in _variables(right) if (piece.kind, piece.value) == ("call", "offset")]


def _split(name: str, parts: Collection[str]) -> list[str]:
    """A name as the fewest known parts joined by colons, which a part may hold too."""
    if name in parts:
        return [name]
    words = name.split(":")
    require(len(words) <= 200, "a column's name is too long")
    best: dict[int, list[str]] = {0: []}
    for start, stop in itertools.combinations(range(len(words) + 1), 2):
        if start in best and (part := ":".join(words[start:stop])) in parts:
            best[stop] = min(best.get(stop, [*words, ""]), [*best[start], part], key=len)
    return best[len(words)]


def _expression(piece: Piece) -> dict[str, Any]:
    def postfix(own: Piece) -> Iterator[list[Any]]:
        for part in own.parts:
            yield from postfix(part)
        value = _tuple(own.value) if own.kind == "chain" else own.value
        yield [own.kind, own.text, value, _tuple(own.keywords), len(own.parts)]

    return _record("Expression", postfix=list(postfix(piece)))
