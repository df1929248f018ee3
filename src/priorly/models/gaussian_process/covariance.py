"""A kernel bound to a table: its terms, its outputs, and one vector of all their hyperparameters."""

import functools
import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.io.tables.positions import positions
from priorly.models.gaussian_process.kernels import (
    Kernel,
    Parameter,
    Product,
    Pullback,
    Sum,
    Survey,
)
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import run_threads, slices

MOST_TERMS = 64
_STRIP_ENTRIES = 2**16


def expand(kernel: Any) -> tuple[list[Kernel], list[tuple[int, ...]]]:
    """The plain kernels, and the sum of products that they make, as positions among them."""
    leaves: list[Kernel] = []

    def terms_of(node: Any) -> list[tuple[int, ...]]:
        if not isinstance(node, Kernel):
            raise PriorlyError(f"kernel must be one of priorly.kernels, not {node!r}")
        if not isinstance(node, Sum | Product):
            leaves.append(node)
            return [(len(leaves) - 1,)]
        left, right = terms_of(node.left), terms_of(node.right)
        terms = left + right if isinstance(node, Sum) else [a + b for a in left for b in right]
        if len(terms) > MOST_TERMS:
            raise PriorlyError(f"multiplied out, a kernel may have at most {MOST_TERMS} terms")
        return terms

    return leaves, terms_of(kernel)


def strips(count: int, width: int) -> list[slice]:
    """Rows of a covariance matrix, in pieces that stay in the cache."""
    return slices(count, max(_STRIP_ENTRIES // width, 16))


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance between points, which are centred inputs with the number of an output in a
    last column.

    `theta` holds the logs of each term's amplitude and each plain kernel's parameters, then the
    triangle that mixes the outputs, with its diagonal as logs. Anything after that is the noise's.
    `level` is the variance of each output's constant. `jitter` is relative to the variance plus 1.
    """

    kernel: Kernel
    columns: list[Array]
    sizes: list[int]
    outputs: int
    level: float
    jitter: float

    @classmethod
    def bind(
        cls, kernel: Kernel, survey: Survey, outputs: int, level: float, jitter: float
    ) -> tuple["Covariance", list[Parameter]]:
        """The covariance for a table, with the parameters of the kernel, less the amplitudes and
        the mixing.
        """
        leaves, _ = expand(kernel)
        columns, sizes, parameters = [], [], []
        for leaf, label in zip(leaves, _labels(leaves), strict=True):
            every = range(len(survey.names))
            own = positions(every if leaf.columns is None else leaf.columns, survey.names)
            if not own.size:
                raise PriorlyError(f"{leaf!r} reads no columns")
            names = [survey.names[at] for at in own]
            found = leaf.parameters(
                Survey(names, survey.scales[own], survey.points[:, own], survey.responses)
            )
            prefix = f"{label}." * (len(leaves) > 1)
            parameters += [one._replace(name=prefix + one.name) for one in found]
            columns.append(own)
            sizes.append(len(found))
        return cls(kernel, columns, sizes, outputs, level, jitter), parameters

    @functools.cached_property
    def _expanded(self) -> tuple[list[Kernel], list[tuple[int, ...]], list[slice]]:
        leaves, terms = expand(self.kernel)
        ends = np.cumsum([len(terms), *self.sizes]).tolist()
        return leaves, terms, [slice(*pair) for pair in itertools.pairwise(ends)]

    def amplitude_names(self) -> list[str]:
        leaves, terms, _ = self._expanded
        labels = _labels(leaves)
        names = [f"amplitude[{'*'.join(labels[at] for at in term)}]" for term in terms]
        return names if len(terms) > 1 else ["amplitude"]

    @property
    def kernel_size(self) -> int:
        return self._expanded[2][-1].stop

    @property
    def size(self) -> int:
        return self.kernel_size + self.outputs * (self.outputs + 1) // 2 - 1

    def mixing(self, theta: Vector) -> Matrix:
        """The lower factor of the covariance between outputs, whose first entry is 1."""
        root = np.zeros((self.outputs, self.outputs))
        root[np.tril_indices(self.outputs)] = [0.0, *theta[self.kernel_size : self.size]]
        np.fill_diagonal(root, np.exp(root.diagonal()))
        return root

    def _each(self, method: str, theta: Vector, *points: Matrix) -> list[Any]:
        leaves, _, places = self._expanded
        return [
            getattr(leaf, method)(np.exp(theta[place]), *(side[:, own] for side in points))
            for leaf, place, own in zip(leaves, places, self.columns, strict=True)
        ]

    def _total(self, theta: Vector, factors: list[Array]) -> Array:
        parts = (
            math.prod((factors[at] for at in term), start=np.exp(2 * log_amplitude))
            for term, log_amplitude in zip(self._expanded[1], theta, strict=False)
        )
        return functools.reduce(np.add, parts)

    def _mix(self, theta: Vector, shared: Matrix, a: Matrix, b: Matrix) -> Matrix:
        if self.outputs == 1:
            shared += self.level
            return shared
        root, left, right = self.mixing(theta), outputs_of(a), outputs_of(b)
        return shared * (root @ root.T)[left][:, right] + self.level * (left[:, None] == right)

    def between(self, theta: Vector, a: Matrix, b: Matrix) -> Matrix:
        def strip(rows: slice) -> Matrix:
            shared = self._total(theta, self._each("covariance", theta, a[rows], b))
            return self._mix(theta, shared, a[rows], b)

        if len(a) * len(b) <= _STRIP_ENTRIES:
            return strip(slice(None))
        out = np.empty((len(a), len(b)))
        run_threads(lambda rows: out.__setitem__(rows, strip(rows)), strips(len(a), len(b)))
        return out

    def diagonal(self, theta: Vector, a: Matrix) -> Vector:
        scales = np.square(self.mixing(theta)).sum(axis=1)[outputs_of(a)]
        return self._total(theta, self._each("diagonal", theta, a)) * scales + self.level

    def padding(self, variances: Vector) -> Vector:
        """The jitter for points with these prior variances."""
        return self.jitter * (variances + 1)

    def differentiate(self, theta: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        _, terms, places = self._expanded
        factors, pullbacks = zip(*self._each("differentiate", theta, a, b), strict=True)
        shared = self._total(theta, list(factors))
        matrix = self._mix(theta, shared, a, b)
        mixed = shared if self.outputs > 1 else None

        def pullback(weights: Matrix) -> Matrix:
            out = np.zeros((len(a), self.size))
            if mixed is not None:
                root, left, right = self.mixing(theta), outputs_of(a), outputs_of(b)
                by_output = (weights * mixed) @ np.eye(self.outputs)[right]
                out[:, self.kernel_size :] = np.einsum(
                    "rt,prt->rp", by_output, _mixing_slopes(root)[:, left]
                )
                weights = weights * (root @ root.T)[left][:, right]
            for index, term in enumerate(terms):
                variance = np.exp(2 * theta[index])
                for at in term:
                    rest = math.prod((factors[k] for k in term if k != at), start=weights)
                    out[:, places[at]] += variance * pullbacks[at](rest)
                out[:, index] = 2 * variance * np.vecdot(rest, factors[term[-1]])
            return out

        return matrix, pullback


def outputs_of(points: Matrix) -> Array:
    return points[:, -1].astype(np.intp)


def _labels(leaves: list[Kernel]) -> list[str]:
    """Each kernel's class, numbered where there are several of one class."""
    names = [type(leaf).__name__ for leaf in leaves]
    counts = Counter(names)
    return [n + str(names[: at + 1].count(n)) * (counts[n] > 1) for at, n in enumerate(names)]


def _mixing_slopes(root: Matrix) -> Array:
    """The derivative of root @ root.T by each free entry of the root."""
    rows, columns = (axis[1:] for axis in np.tril_indices(len(root)))
    slopes = np.zeros((rows.size, len(root), len(root)))
    chain = np.where(rows == columns, root[rows, columns], 1.0)
    slopes[np.arange(rows.size), rows] = root.T[columns] * chain[:, None]
    return slopes + slopes.transpose(0, 2, 1)
