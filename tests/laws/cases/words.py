import numpy as np

from tests.applications.simulated_maps import laps
from tests.laws.case import Case

CASES = [
    Case(
        "PoseGraph",
        "laps",
        lambda rng: laps(rng)[:1],
        answer=lambda model, edges: np.column_stack(
            [model.predict(edges)[:, :2], model.predictive(edges).std()[:, :2]]
        ),
        in_units=lambda c, edges: (
            (
                edges.assign(
                    dx=edges.dx * c, dy=edges.dy * c, I11=edges.I11 / c**2, I22=edges.I22 / c**2
                ),
            ),
            c,
        ),
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "alternate edges are disconnected; see its tests"},
    ),
]
