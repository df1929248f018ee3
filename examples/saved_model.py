"""From a file to effects, a report and a saved model that predicts and goes on learning."""

from pathlib import Path

import priorly as pr

penguins = pr.read_table(Path(__file__).parent / "data" / "penguins.csv")
earlier, later = penguins[penguins.year < 2009], penguins[penguins.year == 2009]

fit = pr.Regression("sex ~ body_mass_g + bill_depth_mm + species", random_state=0).fit(earlier)
print(fit.effects())
print("P(deeper bills are likelier male) =", fit.probability("bill_depth_mm > 0"))
print(fit.calibration(later))
fit.report("penguins.html")
fit.save("penguins.priorly")

print(pr.load("penguins.priorly").partial_fit(later))
