import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_each_input_works_or_gets_a_clear_error(target):
    command = [sys.executable, "-m", "tests.fuzz", "150", "0", target]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
