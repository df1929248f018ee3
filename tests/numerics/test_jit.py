import shutil
import subprocess
import sys
from pathlib import Path

import priorly


def test_a_changed_callee_in_another_file_is_recompiled(tmp_path):
    package = tmp_path / "priorly"
    shutil.copytree(Path(priorly.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    header = "from priorly.numerics.compile.jit import inner, kernel\n"
    (package / "caller.py").write_text(
        f"{header}from priorly.callee import value\n@kernel\ndef run():\n    return value()\n"
    )

    def run_with(value):
        (package / "callee.py").write_text(f"{header}@inner\ndef value():\n    return {value}\n")
        command = [sys.executable, "-B", "-c", "from priorly.caller import run; print(run())"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return int(done.stdout), "compiling" in done.stderr

    assert [run_with(1), run_with(1), run_with(2)] == [(1, True), (1, False), (2, True)]
