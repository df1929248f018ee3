"""Summary statistics as a problem, once it is clear that some data could have produced them."""

import numpy as np
from scipy import linalg

from priorly.distributions.base import POSITIVE, REAL
from priorly.errors import PriorlyError
from priorly.models.sparse_regression.problem import GramProblem
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import slices

# What rounding a published matrix may take from an eigenvalue.
_SLACKS = (1e-3, 3e-2)


def from_cross_products(
    gram: object, products: object, total: object, count: object
) -> tuple[GramProblem, float]:
    """The problem, and the SD of the response, whose standard units it is in."""
    matrix, vector, rows = _read(gram, products, count, "gram", "products")
    unit = np.sqrt(float(POSITIVE.check(total, "total")) / rows)
    problem = GramProblem(matrix, vector / unit, rows, rows, None)
    if vector[problem.diagonal == 0].any():
        raise PriorlyError("a column with no variance has a product with the response")
    _check_consistent(matrix, problem)
    return problem, float(unit)


def from_scores(scores: object, correlations: object, count: object) -> GramProblem:
    """The noise is held at the response's variance: learning it would trust the matrix too far."""
    matrix, z, rows = _read(correlations, scores, count, "correlations", "z")
    if np.abs(matrix.diagonal() - 1).max() > 1e-3:
        raise PriorlyError("correlations must have ones on its diagonal")
    problem = GramProblem(matrix, z / np.sqrt(rows - 2 + z**2) * np.sqrt(rows), rows, rows, 1.0)
    _check_consistent(matrix, problem)
    return problem


def _read(
    matrix: object, vector: object, count: object, *names: str
) -> tuple[Matrix, Vector, float]:
    values, rows = REAL.check(vector, names[1]), float(POSITIVE.check(count, "n"))
    try:
        square = np.asarray(matrix, np.float64)
    except (TypeError, ValueError):
        raise PriorlyError(f"{names[0]} must be a matrix of numbers") from None
    if values.ndim != 1 or not values.size or square.shape != (values.size,) * 2:
        raise PriorlyError(f"{names[0]} has shape {square.shape}, and {names[1]} {values.shape}")
    if rows <= 2:
        raise PriorlyError(f"n must be over 2, not {rows:g}")
    if not np.isfinite(square.sum()) or (square.diagonal() < 0).any():
        raise PriorlyError(f"{names[0]} must be finite, with no negative number on its diagonal")
    sizes = np.sqrt(square.diagonal())
    for part in slices(len(square), 256):
        if (np.abs(square[part] - square[:, part].T) > 1e-3 * np.outer(sizes[part], sizes)).any():
            raise PriorlyError(f"{names[0]} is not symmetric")
    return square, values, rows


def _check_consistent(matrix: Matrix, problem: GramProblem) -> None:
    scales = problem.factors / np.sqrt(problem.total)
    z = problem.products / np.sqrt(problem.total)
    for slack in _SLACKS:
        padded = matrix * scales
        padded *= scales[:, None]
        padded.flat[:: len(padded) + 1] += slack
        try:
            root = linalg.cho_factor(padded.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
        solved = linalg.cho_solve(root, z, check_finite=False)
        # The part of the scores in directions along which the columns do not vary.
        stray = np.abs(slack * solved)
        if stray.max() > 1 + 10 * slack * np.abs(z).max():
            raise PriorlyError(
                f"the statistics are inconsistent: the z-score {z[stray.argmax()]:.3g} of column "
                f"{stray.argmax()} contradicts the columns that it is correlated with. Check its "
                "sign, and that the matrix comes from the same rows"
            )
        if z @ solved > 1.001 * problem.total:
            raise PriorlyError(
                "the statistics are inconsistent: the columns would explain "
                f"{z @ solved / problem.total:.0%} of the response's variance"
            )
        return
    raise PriorlyError("the statistics are inconsistent: the matrix is not positive semidefinite")
