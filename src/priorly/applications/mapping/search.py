"""Which loop closures and sightings are inliers.

Each is true, with its stated noise, or false, and then uniform over the map and all headings. The
search is for the likeliest set of true ones, with the poses integrated out. Odometry is always true.
"""

import math

import numpy as np

from priorly.applications.mapping.graph import Graph, Tree, dead_reckon
from priorly.applications.mapping.solver import Edges, Mode, find_mode
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.least_squares import PairedSystem
from priorly.numerics.threads import slices
from priorly.numerics.vector import LOG_2PI
from priorly.progress import Progress

_ODDS_OF_TRUE = 100.0
# Chi-square with three degrees of freedom passes this once in 10,000. No nearer edge is doubted.
_LEAST_GATE = 21.1
# The lower quartile of chi-square with two and with three degrees of freedom.
_QUARTILES = 0.575, 1.213
_STRETCHES, _LEAST_STRETCH = 30, 10
_ROUGH, _ROUGH_STEPS = 0.5, 15
_ROUNDS, _RETRIES, _NEIGHBOURHOOD = 20, 12, 25


class MapSearch:
    """`values` must have every node somewhere, as they give the map's extent."""

    def __init__(
        self, graph: Graph, values: Matrix, robust: bool, max_iter: int, progress: Progress
    ) -> None:
        self.graph, self.edges, self.free = graph, Edges.of(graph), graph.free
        self.max_iter, self.progress = max_iter, progress
        self.suspect = ~graph.odometry & robust
        self.everything = np.ones(len(graph.pairs), bool)
        self.noise = 1.0
        """How many times the stated variance the true edges seem to have."""
        self._system: PairedSystem | None = None
        self._sizes = 3 - graph.sighting
        area = max(float(np.ptp(values[:, :2], axis=0).max()), 1e-100) ** 2
        volume = math.log(_ODDS_OF_TRUE * area) + LOG_2PI * (self._sizes - 2)
        self._prices = 2 * volume + np.linalg.slogdet(graph.information)[1] - self._sizes * LOG_2PI

    def run(self, starts: list[Matrix], tree: Tree, verdicts: Array) -> Mode:
        """Search for the inliers. `verdicts` says which of the first edges an earlier search kept."""
        inliers = np.append(verdicts, self.everything[verdicts.size :]) | ~self.suspect
        own = self.edges.take(inliers)
        values = min(starts, key=lambda start: own.at(start).chi_square)
        best = self._mode(inliers, values, _ROUGH, _ROUGH_STEPS)
        if best.converged and not self._fits_badly(best):
            best = self._polish(best)
            if not self._fits_badly(best) and not self._disputed(best, self.everything).any():
                return best
        for _ in range(4):
            rival = self._retry_outliers(self._settle(self._replay(starts[0], tree, verdicts)))
            best = min(rival, self._mode(best.inliers, best.point.values), key=self._cost)
            if (noise := self._apparent_noise(best)) < 3 * self.noise:
                break
            self.noise = noise
        return self._polish(self._settle(best))

    def log_odds_false(self, mode: Mode, which: Array) -> Vector:
        """The log odds that each suspect among `which` is false, given the other inliers; -inf for
        the rest.
        """
        distance, log_determinant = mode.innovation(which := which & self.suspect)
        gate = np.maximum(self._price() - log_determinant, _LEAST_GATE)
        return np.where(which, (distance / self.noise - gate) / 2, -np.inf)

    def dof(self, mode: Mode) -> int:
        return int(self._sizes[mode.inliers].sum() - self.free.sum())

    def _price(self) -> Vector:
        return self._prices - self._sizes * math.log(self.noise)

    def _cost(self, mode: Mode) -> float:
        """Minus twice the log posterior of the set of inliers, up to a constant."""
        outliers = np.maximum(self._price(), _LEAST_GATE)[~mode.inliers].sum()
        return mode.point.chi_square / self.noise + mode.factored.log_determinant + outliers

    def _fits_badly(self, mode: Mode) -> bool:
        """Whether the chi-square suggests a local optimum, false edges, or understated noise."""
        return mode.point.chi_square > 1.5 * self.dof(mode) + 30

    def _apparent_noise(self, mode: Mode) -> float:
        distance, log_determinant = mode.innovation(self.suspect)
        checked = self.suspect & (distance > 1e-6) & (log_determinant < 30)
        ratios = (distance / np.take(_QUARTILES, self._sizes - 2))[checked]
        return float(np.quantile(ratios, 0.25)) if ratios.size >= 10 else 1.0

    def _mode(
        self, inliers: Array, values: Matrix, tolerance: float = _ROUGH, steps: int = _ROUGH_STEPS
    ) -> Mode:
        """Nodes that no inlier touches stay where they are."""
        pairs = self.graph.pairs[inliers]
        if self._system is None or not np.array_equal(pairs, self._system.pairs):
            touched = np.bincount(pairs.ravel(), minlength=len(self.free)) > 0
            self._system = PairedSystem(pairs, self.free & touched[:, None])
        limits = min(steps, self.max_iter), tolerance * self.noise
        return find_mode(self.edges, inliers, self._system, values, *limits, self.progress)

    def _polish(self, mode: Mode) -> Mode:
        return self._mode(mode.inliers, mode.point.values, 1e-6, self.max_iter)

    def _disputed(self, mode: Mode, which: Array) -> Array:
        return which & ((self.log_odds_false(mode, which) > 0) == mode.inliers)

    def _settle(self, mode: Mode, candidates: Array | None = None) -> Mode:
        """Drop the inliers that fail their test, then admit the candidates that pass theirs."""
        untried = (self.everything if candidates is None else candidates).copy()
        probabilities = np.zeros(untried.size, int)
        for _ in range(_ROUNDS):
            odds = self.log_odds_false(mode, mode.inliers)
            if odds.max() > 0:
                # A false edge makes its true neighbours look false too, but less so.
                change = self._droppable(mode.inliers, odds)
            else:
                untried &= probabilities < 2
                change = untried & ~mode.inliers
                change &= self.log_odds_false(mode, change) < 0
                probabilities += change
            if not change.any():
                break
            untried |= change
            mode = self._mode(mode.inliers ^ change, mode.point.values)
        return mode

    def _droppable(self, inliers: Array, odds: Vector) -> Array:
        """The worst edges, less any that must stay to keep the graph in one piece."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        drop, pairs, count = odds > odds.max() / 3, self.graph.pairs, len(self.free)
        kept = pairs[inliers & ~drop]
        links = coo_array((np.ones(len(kept)), tuple(kept.T)), (count, count))
        piece = connected_components(links, directed=False)[1]
        for edge in np.flatnonzero(drop)[np.argsort(odds[drop], kind="stable")]:
            a, b = piece[pairs[edge]]
            if a != b:
                piece[piece == a], drop[edge] = b, False
        return drop

    def _replay(self, values: Matrix, tree: Tree, verdicts: Array) -> Mode:
        """Grow the map as the robot did, so that each new edge meets little drift."""
        present = np.ones(len(values), bool)
        present[tree.nodes] = False
        inliers = np.append(verdicts, ~self.everything[verdicts.size :])
        met = np.zeros(inliers.size, bool)
        length = max(len(present) // _STRETCHES, _LEAST_STRETCH)
        for stretch in slices(len(tree.nodes), length) or [slice(0)]:
            part = Tree(tree.nodes[stretch], tree.edges[stretch])
            present[part.nodes] = True
            new = present[self.graph.pairs].all(axis=1) & ~met
            met |= new
            inliers = inliers | (new & ~self.suspect)
            inliers[part.edges] = True
            mode = self._mode(inliers, dead_reckon(self.graph, values, part))
            mode = self._retry_outliers(self._settle(mode, new), met, new)
            inliers, values = mode.inliers, mode.point.values
        return mode

    def _retry_outliers(
        self, mode: Mode, met: Array | None = None, new: Array | None = None
    ) -> Mode:
        """Force in outliers that lie together, in case a false inlier is what keeps them out."""
        places = self.graph.times // _NEIGHBOURHOOD
        places = np.where(self.graph.sighting[:, None], -1 - self.graph.pairs[:, 1:], places)
        groups = places.min(axis=1) * len(self.free) + places.max(axis=1)
        outliers = ~mode.inliers & (self.everything if new is None else new)
        names, counts = np.unique(groups[outliers], return_counts=True)
        crowded = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        for name in names[crowded[: _RETRIES if new is None else 2]]:
            forced = outliers & (groups == name) & ~mode.inliers
            if forced.any():
                rival = self._settle(self._mode(mode.inliers | forced, mode.point.values), met)
                mode = min(mode, rival, key=self._cost)
        return mode
