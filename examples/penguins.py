"""A grouped regression, and predictions for a species that the fit has seen and one it has not."""

from pathlib import Path

import priorly as pr

penguins = pr.read_table(Path(__file__).parent / "data" / "penguins.csv")
fit = pr.Regression("body_mass_g ~ flipper_length_mm + sex + (1 | species)", random_state=0)
print(fit.fit(penguins))

new = {"flipper_length_mm": [200, 200], "sex": ["male", "male"], "species": ["Adelie", "Emperor"]}
for species, low, high in zip(new["species"], *fit.predictive(new).interval(0.9), strict=True):
    print(f"{species}: 90% between {low:,.0f} and {high:,.0f} g")
