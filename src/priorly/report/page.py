"""One self-contained page about a fit, made from its methods and any sections that it adds."""

import base64
import io
import math
import os
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import pandas as pd

from priorly.inference.results import Diagnostics
from priorly.io.writing import replacing
from priorly.protocols import HasPriors, Plottable, Reportable
from priorly.report.tables import flattened, format_number, printable

MOST_ROWS = 200
_DPI = 130


class Section(NamedTuple):
    """Plain text, then a table, then pictures: Matplotlib figures, each with its description."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: Sequence[tuple[Any, str]] = ()


def standard_sections(model: Reportable) -> list[Section]:
    """What `priors_`, `summary` and `plot` give."""
    sections = []
    priors = model.priors_ if isinstance(model, HasPriors) else None
    if isinstance(priors, dict) and priors:
        table = pd.DataFrame(
            {"prior": map(repr, priors.values())}, pd.Index(priors, name="parameter")
        )
        sections.append(Section("Priors", "What the model assumed before it saw the data.", table))
    text = "Each lies between q05 and q95 with probability 90%, if the model is right."
    figures = [(model.plot(), "The fit at a glance")] if isinstance(model, Plottable) else []
    return [Section("Estimates", text, model.summary(), figures), *sections]


def write_page(
    path: str | os.PathLike[str],
    heading: Sequence[str],
    diagnostics: Diagnostics,
    sections: Sequence[Section],
) -> None:
    """The first line of `heading` is the title."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"picture": _picture, "cells": _cells, "printable": printable}
    source = resources.files("priorly.report").joinpath("page.html").read_text("utf-8")
    page = environment.from_string(source).render(
        heading=heading,
        diagnostics=diagnostics,
        sections=sections,
        concerns=diagnostics.concerns,
        most_rows=MOST_ROWS,
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _picture(figure: Any) -> dict[str, Any]:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=_DPI)
    data = base64.b64encode(picture.getvalue()).decode()
    return {"source": f"data:image/png;base64,{data}", "wide": figure.get_figwidth() > 5}


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and then the rows. A row with an `sd` gets the digits that it deserves."""

    def text(name: Any, value: Any, sd: Any) -> str:
        if not isinstance(value, float):
            return printable(value)
        if math.isnan(value):
            return ""
        if sd and re.fullmatch(r"mean|sd|q\d+", str(name)):
            return format_number(value, sd)
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"

    table = flattened(table)
    rows = [[printable(name) for name in (table.index.name or "", *table.columns)]]
    for label, *values in table.head(MOST_ROWS).itertuples(name=None):
        row = dict(zip(table.columns, values, strict=True))
        rows.append([printable(label), *(text(n, v, row.get("sd")) for n, v in row.items())])
    return rows
