"""Models made of models: nested by scope, sharing a parameter, and carried over as a prior."""

from pathlib import Path

import pandas as pd

import priorly as pr
from priorly import distributions as dist

penguins = pd.read_csv(Path(__file__).with_name("data") / "penguins.csv").dropna()
species = {
    name: {"flipper": rows.flipper_length_mm.to_numpy(), "mass": rows.body_mass_g.to_numpy()}
    for name, rows in penguins.groupby("species")
}


def line(m, flipper, mass, slope):
    """One species, given the grams that a millimetre of flipper adds."""
    typical = m.sample("mass at 200 mm", dist.Normal(4000, 1000))
    noise = m.sample("noise", dist.HalfNormal(500))
    m.observe("mass", dist.Normal(typical + slope * (flipper - 200), noise), mass)


def shared(m, tables):
    """Several data sets share one slope. Each nests `line` under its own name."""
    slope = m.sample("slope", dist.Normal(0, 100))
    for name, table in tables.items():
        with m.scope(name):
            line(m, **table, slope=slope)


earlier = pr.Model(shared, random_state=0).fit({k: species[k] for k in ("Adelie", "Gentoo")})
print(earlier)


def newcomer(m, flipper, mass):
    """What the first two species taught about the slope is the prior for a third."""
    line(m, flipper, mass, m.transfer(earlier, "slope"))


few = {name: column[:8] for name, column in species["Chinstrap"].items()}
later = pr.Model(newcomer, random_state=0).fit(**few)
print(f"\n{later}")
low, high = later.predictive(flipper=205.0).interval(0.9)
print(f"\nA chinstrap with 205 mm flippers weighs {low:,.0f} to {high:,.0f} g.")
