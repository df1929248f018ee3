"""A full disk, a kill or an odd terminal ends in one clear line, and loses nothing."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap

import pytest

import priorly as pr
from priorly.io.writing import replacing
from priorly.numerics.cores import within_quota

COMMAND = "import sys; from priorly.cli.main import main; sys.exit(main(sys.argv[1:]))"
SMALL_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))\n"


def python(code, *arguments, environment=None, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [sys.executable, "-B", "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (environment or {}), check=False, **streams)


def test_a_save_past_a_size_limit_keeps_the_older_file(tmp_path):
    (path := tmp_path / "model.priorly").write_bytes(b"older")
    code = """
        import sys, numpy as np
        from priorly.io.saving.archive import write_archive
        write_archive(sys.argv[1], {}, [np.arange(1e5)])
    """
    done = python(SMALL_FILES.format(20_000) + textwrap.dedent(code), path)
    assert done.returncode == 1
    assert done.stderr.decode().splitlines()[-1].endswith("File too large")
    assert (os.listdir(tmp_path), path.read_bytes()) == ([path.name], b"older")


KILLED = """
    import os, sys
    from priorly.cli.main import app, main
    from priorly.io.writing import replacing

    @app.command
    def write(path: str, number: int):
        with replacing(path) as file:
            file.write(bytes(10**5))
            os.kill(os.getpid(), number)

    sys.exit(main(["write", *sys.argv[1:]]))
"""


def test_a_terminated_command_leaves_no_draft(tmp_path):
    assert python(KILLED, tmp_path / "out", int(signal.SIGTERM)).returncode == 143
    assert not os.listdir(tmp_path)


def test_the_next_write_removes_a_killed_draft_but_not_one_in_use(tmp_path):
    path = tmp_path / "out[1]"
    python(KILLED, path, int(signal.SIGKILL))
    assert len(os.listdir(tmp_path)) == 1
    with replacing(path) as slow:
        slow.write(bytes(10**5))
        with replacing(path) as quick:
            quick.write(b"first")
    assert (os.listdir(tmp_path), path.read_bytes()) == ([path.name], bytes(10**5))


@pytest.fixture
def classifier(tmp_path):
    labels = ["\x1b[31mspam", "дом"] * 3
    pr.NaiveBayes().fit(["win \x1b]0;prize\x07", "lunch at noon"] * 3, labels).save(tmp_path / "m")
    return tmp_path / "m"


def test_a_full_standard_output_gets_one_line(classifier, tmp_path):
    with open(tmp_path / "out", "wb") as file:
        done = python(SMALL_FILES.format(10) + COMMAND, "show", classifier, stdout=file)
    assert done.returncode == 2
    assert done.stderr == b"priorly: error: cannot write the output: File too large\n"


def test_output_in_a_narrow_encoding_is_escaped(classifier):
    narrow = {"PYTHONIOENCODING": "cp1252"}
    done = python(COMMAND, "show", classifier, environment=narrow)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"share[\u0434\u043e\u043c]" in done.stdout
    printed = python(COMMAND, "show", classifier, "--json", environment=narrow).stdout
    assert "share[дом]" in json.loads(printed)["summary"]


@pytest.mark.parametrize("name", ["texts.csv", "\x1b[2Jmail.eml"])
@pytest.mark.parametrize("output", [[], ["--output", "/dev/stdout"]])
def test_no_escape_code_reaches_a_terminal(classifier, tmp_path, name, output):
    mail = b"Subject: win\n\n\x1b[2J\xff"
    (path := tmp_path / name).write_bytes(b"te\x1bxt\nwin \x1b[2J\n" if "csv" in name else mail)
    screen, terminal = pty.openpty()
    arguments = "classify", "predict", classifier, path, "--explain", *output
    done = python(COMMAND, *arguments, stdout=terminal, stderr=terminal)
    shown = os.read(screen, 10_000)
    os.close(screen), os.close(terminal)
    assert done.returncode == 0
    assert b"spam" in shown
    assert b"\x1b" not in shown


@pytest.fixture
def run_kernel(tmp_path):
    source = "from priorly.numerics.compile.jit import kernel\n@kernel\ndef twice(x): return 2 * x"
    (tmp_path / "small.py").write_text(source)
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}

    def run(before=""):
        done = python(before + "import small; print(small.twice(21))", environment=environment)
        assert done.stdout == b"42\n", done.stderr.decode()
        return done.stderr

    return run


def test_a_full_kernel_cache_gets_a_notice(run_kernel):
    assert b"cannot keep the compiled kernels" in run_kernel(SMALL_FILES.format(500))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_kernel_cache_is_rebuilt(run_kernel, tmp_path, suffix):
    run_kernel()
    for path in tmp_path.rglob(f"*.{suffix}"):
        os.truncate(path, path.stat().st_size // 2)
    assert b"compiling kernels" in run_kernel()
    assert not run_kernel()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "9000000 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_threads_keep_to_a_cpu_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert within_quota(64, tmp_path) == cores
