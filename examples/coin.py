"""Is the coin fair? Evidence, a model average, and a decision, after 2 heads and 8 tails."""

import priorly as pr
from priorly import distributions as dist

flips = [1] * 2 + [0] * 8
fair = pr.Conjugate(dist.Bernoulli, prior=dist.PointMass(0.5)).fit(flips)
bent = pr.Conjugate(dist.Bernoulli, prior=dist.Beta(1, 1)).fit(flips)
comparison = pr.compare({"fair": fair, "bent": bent}, prior=[0.8, 0.2])
print(comparison)

next_flip = comparison.predictive()
print(f"\nThe next flip is a head with probability {next_flip.mean():.4f}.")
print(
    pr.decide(next_flip, loss={"bet 1 on heads to win 1.5": {0: 1, 1: -1.5}, "pass": {0: 0, 1: 0}})
)
