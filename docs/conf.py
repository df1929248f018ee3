"""The manual as a site. Pages stay plain Markdown: their lists and the contents are filled in here."""

import ast
import inspect
from pathlib import Path

from priorly import __version__, distributions, information, kernels, names, protocols

project, release, html_title, html_theme = "priorly", __version__, "priorly", "furo"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

CONTENTS = {
    "Start": "tutorial choosing switching",
    "Models": "regression conjugate language gaussian-processes sparse structure text ratings "
    "networks hidden-markov forecasts",
    "Around a fit": "tables understanding decisions active-learning saving large-data commands "
    "distributions examples",
    "Applications": "images genetics mapping speech translation",
    "Reference": "reference/models reference/functions reference/distributions reference/kernels",
    "How it works": "performance calibration methods architecture extending",
}
# What scikit-learn's base classes add is in its own manual.
FOREIGN = (
    "get_metadata_routing, set_output, get_feature_names_out, fit_transform, score, "
    + ", ".join(f"set_{verb}_request" for verb in ("fit", "partial_fit", "predict", "score"))
)


def _entry(module, name):
    if not isinstance(getattr(module, name), type):
        return f".. autofunction:: {module.__name__}.{name}"
    options = (
        f":members:\n   :undoc-members:\n   :inherited-members:\n   :exclude-members: {FOREIGN}"
    )
    return f".. autoclass:: {module.__name__}.{name}\n   {options}"


def _reference(module, members=None):
    entries = (_entry(module, name) for name in sorted(members or module.__all__))
    return "```{eval-rst}\n" + "\n\n".join(entries) + "\n```"


def _examples():
    sections = []
    for path in sorted((Path(__file__).parents[1] / "examples").glob("*.py")):
        about = ast.get_docstring(ast.parse(path.read_text())).partition("\n\n")[0]
        sections.append(f"## `{path.name}`\n\n{about}\n\n```python\n{path.read_text()}```")
    return "\n\n".join(sections)


def _contents():
    tree = "```{{toctree}}\n:caption: {}\n:maxdepth: 1\n\n{}\n```"
    return "\n\n".join(tree.format(k, "\n".join(pages.split())) for k, pages in CONTENTS.items())


def _fill(app, name, source):
    import priorly

    lists = {
        "estimators": lambda: _reference(priorly, names.ESTIMATORS),
        "functions": lambda: _reference(priorly, names.FUNCTIONS),
        "distributions": lambda: _reference(distributions),
        "information": lambda: _reference(information),
        "kernels": lambda: _reference(kernels),
        "examples": _examples,
        "contents": _contents,
    }
    for key, make in lists.items():
        if (mark := f"<!-- list: {key} -->") in source[0]:
            source[0] = source[0].replace(mark, make())


def _is_inner_state(app, what, name, member, skip, options):
    """Attributes are public only where a docstring describes them."""
    described = isinstance(member, property) and member.__doc__
    return True if name in protocols.HOOKS or not (inspect.isroutine(member) or described) else None


def setup(app):
    app.connect("autodoc-skip-member", _is_inner_state)
    app.connect("source-read", _fill)
