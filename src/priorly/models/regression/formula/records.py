"""How a formula's design is saved, and what must hold of one that has been loaded."""

from priorly.io.saving.schema import Record, require
from priorly.models.regression.formula.design import Design, PredictorDesign, Product, TermDesign
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.transforms import FUNCTIONS
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.models.regression.terms.registry import term_records

_OTHER_CALLS = ("c", "cbind", "ordered")


def design_records() -> list[Record]:
    return [
        Record("Expression", Node, {"postfix": ""}, Node.from_postfix),
        Record("ColumnProduct", Product, {"variables": "", "columns": ""}),
        Record(
            "Coefficients",
            Coefficients,
            {"columns": "", "has_intercept": "", "related": "", "suffix": ""},
        ),
        Record("TermDesign", TermDesign, {"term": "", "by": "", "products": ""}),
        Record(
            "PredictorDesign",
            PredictorDesign,
            {"coefficients": "", "products": "", "offsets": "", "terms": ""},
        ),
        Record(
            "Design",
            Design,
            {
                "formula": "",
                "response": "",
                "predictors": "",
                "constants": "",
                "levels": "",
                "widths": "",
            },
        ),
        *term_records(),
    ]


def check_design(design: Design) -> None:
    """Each term makes as many columns as it has names, by functions that a formula may call."""
    pairs = [(own.products, own.coefficients.columns) for own in design.predictors]
    pairs += [(own.products, own.term.columns) for own in design.terms]
    for products, names in pairs:
        require(sum(len(own.columns) for own in products) == len(names), "its columns disagree")
    for node in (piece for own in (design.response, *design.nodes) for piece in own.walk()):
        known = node.kind != "call" or node.is_call(*FUNCTIONS, *_OTHER_CALLS)
        require(known, f"its formula calls {node.value!r}")
