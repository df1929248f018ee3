"""Find a machine's hidden modes from its readings, and forecast a drifting series."""

import numpy as np

import priorly as pr

rng = np.random.default_rng(0)
strained = np.cumsum(rng.random(500) < 0.04) % 2
readings = rng.normal(size=(500, 2)) + np.outer(strained, [2.0, 1.0])
print(pr.HiddenMarkovModel(random_state=0).fit(readings))

wear = np.cumsum(0.2 + 0.3 * rng.normal(size=100)) + rng.normal(size=100)
print(pr.StateSpaceModel(random_state=0).fit(wear).forecast(5))
