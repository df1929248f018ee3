"""Error against labels used, when `suggest` chooses what to label and when chance does.

The tasks are a penguin's mass and its sex, from its other measurements. Pass the number of seeds,
such as 20; by default there are 4, for a quick look.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import priorly as pr

SEEDS = int(sys.argv[1]) if len(sys.argv) > 1 else 4
BATCH, LABELS = 6, np.arange(12, 73, 6)
warnings.simplefilter("ignore", pr.CheckWarning)
penguins = pr.read_table(Path(__file__).parent / "data" / "penguins.csv").dropna()
penguins = pd.get_dummies(penguins, drop_first=True).astype(float)


def errors(model, response, seed, choose):
    rng = np.random.default_rng(seed)
    X, y = penguins.drop(columns=response).to_numpy(), penguins[response].to_numpy()
    test, known, pool = np.split(rng.permutation(len(y)), [100, 100 + LABELS[0]])
    for _ in LABELS:
        fit = model.set_params(random_state=seed).fit(X[known], y[known])
        yield np.sqrt(np.mean((fit.predictive(X[test]).mean() - y[test]) ** 2))
        chosen = pr.suggest(fit, X[pool], n=BATCH) if choose else np.arange(BATCH)
        known, pool = np.append(known, pool[chosen]), np.delete(pool, chosen)


figure = Figure((8, 3.2), layout="constrained")
tasks = {
    "body_mass_g": (pr.LinearRegression(), "RMSE (g)"),
    "sex_male": (pr.LogisticRegression(inference="laplace"), "RMSE of the probability"),
}
for axes, (response, (model, measure)) in zip(figure.subplots(1, 2), tasks.items(), strict=True):
    curves = {}
    for name in ("suggested", "random"):
        runs = [list(errors(model, response, seed, name == "suggested")) for seed in range(SEEDS)]
        curves[name] = np.mean(runs, axis=0)
        axes.plot(LABELS, curves[name], "o-", markersize=3, label=name)
    axes.set(title=response, xlabel="labels used", ylabel=measure)
    axes.legend(frameon=False)
    enough = LABELS[curves["suggested"] <= curves["random"][-1]]
    needed = f"{enough[0]} do, {LABELS[-1] - enough[0]} fewer" if enough.size else "none is saved"
    print(f"{response}: for the error of {LABELS[-1]} random labels, {needed}")
figure.savefig("active_learning.png", dpi=90)
