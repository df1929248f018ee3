"""A fill-reducing order for a sparse symmetric matrix."""

import numpy as np

from priorly.numerics.arrays import Integers


def minimum_degree(pairs: Integers, count: int) -> Integers:
    """Each node's rank in SuperLU's multiple minimum degree order, for edges `pairs` (n_pairs, 2)."""
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spilu

    rows, columns = (np.concatenate([a, b, np.arange(count)]) for a, b in (pairs.T, pairs.T[::-1]))
    weights = np.where(rows == columns, 1.0, 1e-12)
    matrix = csc_array((weights, (rows.astype(np.int32), columns.astype(np.int32))), (count, count))
    # The order is only to be had from a factorisation; one that drops every entry costs least.
    settings = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    return spilu(matrix, 0.5, 1, diag_pivot_thresh=0, **settings).perm_c.astype(np.int64)
