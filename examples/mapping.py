"""Map a simulated drive in which three of the loop closures are false."""

from pathlib import Path

import priorly as pr

fit = pr.PoseGraph().fit(Path(__file__).parent / "data" / "laps.g2o")
print(fit.describe(0))
print(fit.edges_.query("p_false > 0.5")[["source", "target", "chi_square", "p_false"]])
print(fit.landmarks_.round(3))
