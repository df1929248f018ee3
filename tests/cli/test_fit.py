import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import distributions as dist
from priorly.cli.main import main

PENGUINS = str(Path(__file__).parents[2] / "examples" / "data" / "penguins.csv")
FORMULA = "body_mass_g ~ flipper_length_mm + (1 | species)"


def test_json_equals_the_library_and_the_plot_is_written(capsys, tmp_path):
    options = [
        "--json",
        "--seed",
        "3",
        "--prior",
        "sd=HalfNormal(sd=500)",
        "--plot",
        str(tmp_path / "p.png"),
    ]
    assert main(["fit", PENGUINS, FORMULA, *options]) == 0
    printed = json.loads(capsys.readouterr().out)
    fit = pr.Regression(FORMULA, priors={"sd": dist.HalfNormal(500)}, random_state=3)
    assert printed["summary"] == fit.fit(pr.read_table(PENGUINS)).summary().to_dict("index")
    assert (printed["rows"], printed["missing"], printed["diagnostics"]["ok"]) == (342, 2, True)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_check_prints_the_fit_and_exits_with_3(capsys):
    assert main(["fit", PENGUINS, FORMULA, "--max-iter", "5"]) == 3
    assert "COMPUTATION FAILED" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "y ~ x"], "absent.csv"),
        ([PENGUINS, "body_mass ~ sex"], "did you mean 'body_mass_g'"),
        ([PENGUINS, FORMULA, "--prior", "sd=Norml(0, 1)"], "did you mean 'Normal'"),
        ([PENGUINS, FORMULA, "--prior", "sd=HalfNormal(1, 2, 3)"], "HalfNormal takes"),
        ([PENGUINS, FORMULA, "--prior", "sd"], "cannot read the prior"),
        ([PENGUINS, FORMULA, "--plot", PENGUINS], "would overwrite"),
        ([PENGUINS, FORMULA, "--seed", "x"], "--seed"),
    ],
)
def test_bad_input_is_one_line_and_status_2(capsys, arguments, message):
    assert main(["fit", *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("program", "heavy"),
    [
        ("from priorly.cli.main import main; main(['--help'])", {"numpy"}),
        ("import priorly; priorly.Regression", {"sklearn", "scipy.stats", "matplotlib"}),
    ],
)
def test_light_paths_import_nothing_heavy(program, heavy):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    assert not heavy & set(subprocess.check_output(command, text=True).split())


def test_questions_on_the_command_line_equal_those_in_python(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "f": [*"ab"] * 100, "g": np.arange(200) // 20})
    table = table.assign(side=table.x > 0, y=rng.poisson(np.exp(1 + table.x**2 / 3)))
    table.to_csv(data := tmp_path / "rows.csv", index=False)
    formula, picture = "y ~ x + f + (1 | g)", tmp_path / "curve.png"
    asked = "--effects --curve x --by side --scale ratio --mass 0.95 --exp --loo-by g --draw curve"
    options = [
        *asked.split(),
        "--plot",
        str(picture),
        "--family",
        "poisson",
        "--seed",
        "0",
        "--json",
    ]
    assert main(["fit", str(data), formula, *options]) == 0
    found = json.loads(capsys.readouterr().out)
    fit = pr.Regression(formula, "poisson", random_state=0).fit(pr.read_table(data))
    expected = fit.effects(by="side", scale="ratio", mass=0.95).loc["f: b vs a", True]
    assert found["effects"]["f: b vs a | side = True"] == pytest.approx(expected.to_dict())
    assert found["loo"]["by g"]["log_score"] == pytest.approx(fit.loo("g").log_score)
    assert found["diagnostics"]["concerns"] == fit.diagnostics().concerns != []
    assert "population of g" in found["notes"]["effects"][0]
    assert picture.stat().st_size > 5000
    start = ["fit", str(data), formula, "--family", "poisson", "--seed", "0"]
    start += ["--output", str(out := tmp_path / "out.csv"), "--write"]
    assert main([*start, "mean-draws"]) == 0
    np.testing.assert_allclose(pd.read_csv(out), fit.mean_draws(table))
    assert main([*start, "contrasts", "--contrasts", "f"]) == 0
    np.testing.assert_allclose(pd.read_csv(out, index_col=0), fit.contrasts("f"))
