"""Learn how penguins' traits hang together, and ask what to look at to tell the species."""

from pathlib import Path

import pandas as pd

import priorly as pr

table = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
for name in table.select_dtypes(float):
    table[name] = pd.qcut(table[name], 3, labels=["low", "middle", "high"])
net = pr.BayesianNetwork().fit(table)
print(net.query("species", given={"island": "Dream"}))
print(net.informative("species", given={"island": "Dream"}))
