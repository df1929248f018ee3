"""One linear predictor at any rows, under each posterior draw.

It is the product of the design that the fit used, from each term's `slots`, with a table of draws.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from priorly.models.regression.data import Rows, TermRows
from priorly.models.regression.predict.gauss_rules import Sums
from priorly.models.regression.structure import Predictor
from priorly.models.regression.terms.random import Slot
from priorly.numerics.arrays import Array, Integers, Matrix, floats
from priorly.numerics.special import special
from priorly.numerics.threads import slices


class PredictorDraws:
    """`draws` all have one length. `seed` fixes the effects of levels that the fit has not seen."""

    def __init__(self, predictor: Predictor, draws: Mapping[str, Array], seed: int) -> None:
        self._predictor, self._draws, self._seed = predictor, draws, seed
        self.n_draws = len(next(iter(draws.values())))
        self._terms, self._n_columns = predictor.random_terms, len(predictor.coefficients.columns)
        sizes = [term.n_effects + term.size for term in self._terms]
        *self._starts, self._n_lines = np.cumsum([self._n_columns + 1, *sizes]).tolist()

    @functools.cached_property
    def _roots(self) -> list[Array]:
        return [term.covariance_roots(self._draws) for term in self._terms]

    def _even_noise(self, at: int, n_levels: int, rng: np.random.Generator) -> Array:
        """Noise for a term's new levels, from evenly spaced normal scores, to cut Monte Carlo error."""
        scores = special.ndtri((np.arange(self.n_draws) + 0.5) / self.n_draws)
        scores /= scores.std() or 1.0
        size = self._terms[at].size
        noise = rng.permuted(np.tile(scores, (n_levels * size, 1)), axis=1)
        return np.einsum("sij,ljs->sli", self._roots[at], noise.reshape(n_levels, size, -1))

    @functools.cached_property
    def table(self) -> Matrix:
        """A line of draws for each slope, for the intercept, and for each random term's effects.

        Each term ends with one more level, which stands for any one new independent level.
        """
        fixed, table = self._predictor.coefficients, np.zeros((self._n_lines, self.n_draws))
        for at, name in enumerate(fixed.slope_names):
            table[at] = self._draws[name]
        if fixed.has_intercept:
            table[self._n_columns] = self._draws[fixed.intercept_name]
        rng = np.random.default_rng(self._seed)
        for at, (term, start) in enumerate(zip(self._terms, self._starts, strict=True)):
            stop = start + term.n_effects
            for column, name in enumerate(term.effect_names):
                table[start + column : stop : term.size] = self._draws[name].T
            table[stop : stop + term.size] = self._even_noise(at, 1, rng)[:, 0].T
        return table

    def _slots(self, rows: Rows) -> Iterator[tuple[int, Slot]]:
        """Each slot of the random terms' design, after the index of its term."""
        own = rows.designs[self._predictor.design].terms
        for at, (term, term_rows) in enumerate(zip(self._terms, own, strict=True)):
            yield from ((at, slot) for slot in term.slots(term_rows))

    def _lines(self, at: int, effects: Integers) -> Integers:
        """The lines of the table for some effects of a term."""
        term = self._terms[at]
        return self._starts[at] + np.minimum(effects, term.n_effects + effects % term.size)

    def _shares_new_line(self, at: int, rows: TermRows) -> bool:
        return self._terms[at].independent and rows.codes.shape[1] == 1

    def needs_conditioning(self, rows: Rows) -> Array:
        """Which rows have a new level that the table has no line for."""
        found = np.zeros(rows.size, bool)
        for at, own in enumerate(rows.designs[self._predictor.design].terms):
            if not self._shares_new_line(at, own):
                found |= (own.codes >= len(self._terms[at].levels)).any(axis=1)
        return found

    def _sum(self, rows: Rows, chosen: Any, with_new: Sequence[bool]) -> Matrix:
        """(n_rows, n_chosen). New levels count only for the terms `with_new`."""
        design, table = rows.designs[self._predictor.design], self.table
        eta = design.columns @ table[: self._n_columns, chosen] + design.offset[:, None]
        eta += table[self._n_columns, chosen]
        for at, (effects, multipliers) in self._slots(rows):
            found = table[self._lines(at, effects)][:, chosen]
            if multipliers is not None:
                found *= multipliers[:, None]
            if not with_new[at]:
                found[effects >= self._terms[at].n_effects] = 0.0
            eta += found
        return eta

    def _new_part(
        self, at: int, rows: TermRows, chosen: Any, noise: Callable[[int], Array]
    ) -> Matrix:
        """What a term's new levels add to each row, drawn jointly. `noise` takes their number."""
        term, known = self._terms[at], len(self._terms[at].levels)
        new = rows.codes >= known
        distinct = np.unique(rows.codes[new])
        levels = [rows.new_levels[code - known] for code in distinct]
        effects = term.new_effects(self._draws, chosen, levels, noise(distinct.size))
        members = np.searchsorted(distinct, np.where(new, rows.codes, distinct[0]))
        values = rows.values.reshape(*new.shape, term.size) * new[:, :, None]
        return np.einsum("srmi,rmi->rs", effects[:, members], values)

    def marginal(self, rows: Rows) -> Matrix:
        """(n_rows, n_draws). Each row's draws are the same whatever other rows are in the call."""
        terms = rows.designs[self._predictor.design].terms
        shared = [self._shares_new_line(at, own) for at, own in enumerate(terms)]
        eta = self._sum(rows, slice(None), shared)
        for at in (at for at, own in enumerate(shared) if not own):
            codes = terms[at].codes
            new = np.flatnonzero((codes >= len(self._terms[at].levels)).any(axis=1))
            kinds = np.unique(codes[new], axis=0, return_inverse=True)[1].ravel()
            for kind in np.unique(kinds):
                some, rng = new[kinds == kind], np.random.default_rng([self._seed, at])
                noise = functools.partial(self._even_noise, at, rng=rng)
                eta[some] += self._new_part(at, terms[at].take(some), slice(None), noise)
        return eta

    def joint(self, rows: Rows, chosen: Array, rng: np.random.Generator) -> Matrix:
        """The predictor under the `chosen` draws, with fresh effects for each level that the fit
        has not seen.
        """
        eta = np.empty((rows.size, chosen.size))
        for part in slices(rows.size, 2**20 // max(self.n_draws, chosen.size)):
            eta[part] = self._sum(rows.take(part), chosen, [False] * len(self._terms))
        for at, own in enumerate(rows.designs[self._predictor.design].terms):
            new = np.flatnonzero((own.codes >= len(self._terms[at].levels)).any(axis=1))
            if new.size:
                noise = functools.partial(_fresh_noise, self._roots[at][chosen], rng)
                eta[new] += self._new_part(at, own.take(new), chosen, noise)
        return eta

    def sums(self, rows: Rows) -> Sums:
        """The same design as a sparse matrix over the table, for rows that need no conditioning."""
        design, count, first = rows.designs[self._predictor.design], rows.size, self._n_columns
        lines, factors = [np.full(count, first)], [np.ones(count)]
        for at, (effects, multipliers) in self._slots(rows):
            lines.append(self._lines(at, effects))
            factors.append(factors[0] if multipliers is None else multipliers)
        offset = floats(design.offset)
        if isinstance(design.columns, np.ndarray):
            picks = np.column_stack([np.broadcast_to(np.arange(first), (count, first)), *lines])
            entries = np.column_stack([design.columns, *factors]).ravel()
            return Sums(
                np.arange(count + 1) * picks.shape[1], picks.ravel(), floats(entries), offset
            )
        sparse = design.columns.tocsr()
        ends = np.repeat(sparse.indptr[1:], len(lines))
        return Sums(
            sparse.indptr + np.arange(count + 1) * len(lines),
            np.insert(sparse.indices.astype(np.int64), ends, np.column_stack(lines).ravel()),
            np.insert(floats(sparse.data), ends, np.column_stack(factors).ravel()),
            offset,
        )


def _fresh_noise(roots: Array, rng: np.random.Generator, n_levels: int) -> Array:
    noise = rng.standard_normal((n_levels, *roots.shape[:2]))
    return np.einsum("sij,lsj->sli", roots, noise)
