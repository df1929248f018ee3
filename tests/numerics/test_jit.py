"""However a kernel reaches its callees and constants, a change to them is never met by stale code."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import priorly

HEADER = "from priorly.numerics.compile.jit import inner, kernel\n"
# The way in which the caller imports, and what it then computes.
CALLERS = {
    "absolute": ("from project.callee import value", "value()"),
    "relative": ("from .callee import value", "value()"),
    "re-exported": ("from project import exported", "exported()"),
    "module": ("import project.callee", "project.callee.value()"),
    "renamed": ("from . import callee as other", "other.value()"),
    "indented": ("if True:\n    from project.callee import value", "value()"),
    "indirect": ("from project.middle import relay", "relay()"),
    "constant": ("from project import NUMBER", "NUMBER"),
    "array": ("from project.callee import TABLE", "TABLE[0]"),
}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "__init__.py").write_text("from .callee import NUMBER, value as exported\n")
    (folder / "middle.py").write_text(
        f"{HEADER}from .callee import value\n@inner\ndef relay():\n    return value()\n"
    )
    for at, (statement, result) in enumerate(CALLERS.values()):
        source = f"{HEADER}{statement}\n@kernel\ndef run():\n    return {result}\n"
        (folder / f"caller{at}.py").write_text(source)
    return folder


def callee(number):
    constants = f"import numpy\nNUMBER = {number}\nTABLE = numpy.array([NUMBER])\n"
    return f"{HEADER}{constants}@inner\ndef value():\n    return {number}\n"


def run(project):
    """What each caller gives, and whether anything was compiled."""
    modules = f"(__import__(f'project.caller{{k}}', fromlist='run') for k in range({len(CALLERS)}))"
    command = [sys.executable, "-B", "-c", f"print(*(m.run() for m in {modules}))"]
    done = subprocess.run(command, cwd=project.parent, capture_output=True, text=True, check=True)
    return dict(
        zip(CALLERS, map(int, done.stdout.split()), strict=True)
    ), "compiling" in done.stderr


def test_a_changed_or_moved_callee_is_recompiled(project):
    (project / "callee.py").write_text(callee(1))
    assert run(project) == (dict.fromkeys(CALLERS, 1), True)
    assert run(project) == (dict.fromkeys(CALLERS, 1), False)
    (project / "callee.py").write_text(callee(2))
    assert run(project) == (dict.fromkeys(CALLERS, 2), True)
    (project / "callee.py").write_text("from project.moved import *\n")
    for number in (3, 4):
        (project / "moved.py").write_text(callee(number))
        assert run(project) == (dict.fromkeys(CALLERS, number), True)


def test_only_one_package_imports_numba():
    root = Path(priorly.__file__).parent
    for path in root.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [
            own.name for node in nodes if isinstance(node, ast.Import) for own in node.names
        ]
        if any(module.startswith(("numba", "llvmlite")) for module in modules):
            assert path.parent == root / "numerics" / "compile"
