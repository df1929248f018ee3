"""`Recommender`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from priorly.distributions.real import Normal
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.results import Diagnostics, Draws
from priorly.io.saving.schema import SavedState, require
from priorly.io.tables.columns import Labels, as_frame, as_labels
from priorly.io.tables.labels import Lookup
from priorly.models.base import Estimator, check_count
from priorly.models.lazy import in_memory
from priorly.models.recommender.gibbs import GibbsChain, Side, rate_pairs
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import run_threads, single_threaded_blas, slices
from priorly.progress import Progress
from priorly.protocols import InputColumns
from priorly.report.tables import summarise_draws

_WARM_UP, _THINNING, _FOLDING_SWEEPS, _PROBES = 50, 2, 20, 1000
_MOST_ERROR = 0.15  # of a predicted mean from sampling, in predictive SDs
_METHODS = ("mean", "thompson")


class Recommender(Estimator):
    """Ratings as a user's bias, plus an item's, plus the product of their factors.

    Args:
        rank: The most factors. The learned priors shrink those that are not needed.
        draws: How many posterior draws to keep.
        max_iter: The most sweeps of the sampler.
        random_state: The seed.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> pairs = pd.DataFrame(rng.integers(30, size=(600, 2)), columns=["user", "item"])
        >>> fit = pr.Recommender(random_state=0).fit(pairs, pairs["item"] / 10 + rng.normal(size=600))
        >>> len(fit.recommend(0, 3))
        3
    """

    users_: list[Any]
    items_: list[Any]
    columns_: list[str]
    # Each ends with two rows for a stranger: the prior's mean, and a draw from the prior.
    user_draws_: Array
    item_draws_: Array
    user_lines_: Array
    user_priors_: Array
    noise_priors_: Matrix
    noise_: Vector
    seen_: Array
    starts_: Integers
    centre_: float
    scale_: float
    posterior_: Draws
    n_rows_: int

    def __init__(
        self, rank: int = 12, draws: int = 64, max_iter: int = 2000, random_state: Any = None
    ) -> None:
        self.rank = rank
        self.draws = draws
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "user_draws_": "draws user_rows width",
                "item_draws_": "draws item_rows width",
                "user_lines_": "draws two width",
                "user_priors_": "draws width width",
                "noise_priors_": "draws two",
                "items_": "items",
                "users_": "users",
                "seen_": "ratings < items",
                "starts_": "",
                "noise_": "",
                "centre_": "",
                "scale_": "",
                "columns_": "",
                "posterior_": "",
                "n_rows_": "",
            },
            rows="each user, and which items they rated",
        )

    @in_memory
    @single_threaded_blas()
    def fit(self, pairs: Any, ratings: Any) -> Self:
        """`pairs` has two columns, user and item. A repeated pair counts as another rating.

        Args:
            pairs: A table of two columns, user and item.
            ratings: The rating of each pair.

        Returns:
            The model itself, fitted.
        """
        width, draws = (
            check_count(self.rank, "rank", 0, 200) + 1,
            check_count(self.draws, "draws", 8),
        )
        max_iter, rng = check_count(self.max_iter, "max_iter"), generator(self.random_state)
        columns, who, what = _read_pairs(pairs)
        values = _read_ratings(ratings, who.codes.size)
        centre = float(values.mean())
        scale = float(values.std()) if np.ptp(values) else abs(centre) or 1.0
        values = (values - centre) / scale
        users = Side(who.codes, what.codes, values, len(who.levels), width)
        items = Side(what.codes, who.codes, values, len(what.levels), width)
        probes = rng.integers(values.size, size=(2, _PROBES))
        probed = who.codes[probes[0]], what.codes[probes[1]]

        chain, thinning = GibbsChain(users, items, rng), _THINNING
        with Progress("Sampling", _WARM_UP + draws * thinning) as progress:
            for _ in range(min(_WARM_UP, max_iter)):
                chain.sweep()
                progress.advance()
            while True:
                thinning = min(thinning, (max_iter - chain.sweeps) // draws)
                state = _collect(chain, draws, thinning, progress)
                error, ess = _sampling_error(state, *probed)
                ok = thinning > 0 and error < _MOST_ERROR
                if ok or max_iter - chain.sweeps < 2 * draws * max(thinning, 1):
                    break
                thinning *= 2
                del state
                progress.restart("Sampling for longer", draws * thinning)

        shape, rate = state["noise_priors_"].T
        # The factors need not average zero, so a bias is a mean over the other side's rows.
        sides = [state[name][:, :-2] for name in ("user_draws_", "item_draws_")]
        typical = [
            side.mean(axis=1, keepdims=True, dtype=float).astype(np.float32) for side in sides
        ]
        biases = [
            rate_pairs(*pair).astype(float) for pair in zip(sides, typical[::-1], strict=True)
        ]
        posterior = {
            "mean rating": centre + scale * biases[0].mean(axis=1),
            "sd(user bias)": scale * biases[0].std(axis=1),
            "sd(item bias)": scale * biases[1].std(axis=1),
            "sigma": scale * np.sqrt(rate / (shape - 1)),
        }
        advice = "" if ok else "The predictions have not settled: raise max_iter or draws."
        return self._accept(
            Diagnostics(ok, "Gibbs sampling", ess, advice=advice),
            **state,
            users_=who.levels,
            items_=what.levels,
            columns_=columns,
            seen_=users.partners,
            starts_=users.starts,
            centre_=centre,
            scale_=scale,
            posterior_=Draws(posterior),
            n_rows_=values.size,
        )

    @in_memory
    def predictive(self, pairs: Any) -> Normal:
        """The distribution of each rating, with the posterior predictive's mean and SD.

        A user or item that the fit has not seen gets the prior's answer.

        Args:
            pairs: A table of two columns, user and item.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        self._require_fit()
        _, who, what = _read_pairs(pairs, self.columns_)
        return self._predictive(who.recode(Lookup(self.users_)), what.recode(Lookup(self.items_)))

    def _predictive(self, users: Integers, items: Integers) -> Normal:
        mean, variance = np.empty((2, users.size))

        def rated(users: Integers, items: Integers) -> Matrix:
            found = rate_pairs(self.user_draws_[:, users], self.item_draws_[:, items])
            return np.ascontiguousarray(found.T, float)

        def work(rows: slice) -> None:
            u, i = users[rows], items[rows]
            draws = rated(u, i)
            variance[rows] = draws.var(axis=1) + self.noise_[u]
            new = (u < 0) | (i < 0)
            draws[new] = rated((u - (u < 0))[new], (i - (i < 0))[new])
            mean[rows] = draws.mean(axis=1)

        run_threads(work, slices(users.size, 1024))
        return Normal(self.centre_ + self.scale_ * mean, self.scale_ * np.sqrt(variance))

    @in_memory
    def predict(self, pairs: Any) -> Vector:
        """The posterior mean of each rating.

        Args:
            pairs: A table of two columns, user and item.

        Returns:
            One entry for each row.
        """
        return self.predictive(pairs).mean()

    def recommend(
        self, user: Any, n: int = 10, method: str = "mean", random_state: Any = None
    ) -> pd.DataFrame:
        """The best `n` items that the user has not rated, each with its 90% interval.

        "thompson" ranks by one posterior draw, and so gives uncertain items their chance.

        Args:
            user: The user's label.
            n: How many to give.
            method: How the items are ranked.
            random_state: The seed.
        """
        self._require_fit()
        if method not in _METHODS:
            raise unknown("method", method, _METHODS)
        at, items = Lookup(self.users_).get(user), np.arange(len(self.items_))
        if at >= 0:
            items = np.setdiff1d(items, self.seen_[self.starts_[at] : self.starts_[at + 1]])
        predictive = self._predictive(np.full(items.size, at), items)
        merit = predictive.mean()
        if method == "thompson":
            draw = generator(random_state).integers(len(self.user_draws_))
            merit = rate_pairs(self.user_draws_[draw, at], self.item_draws_[draw, items])
        low, high = predictive.interval(0.9)
        index = pd.Index(self.items_, name=self.columns_[1])[items]
        table = pd.DataFrame({"mean": predictive.mean(), "low": low, "high": high}, index)
        return table.iloc[np.argsort(-merit, kind="stable")[: check_count(n, "n")]]

    @single_threaded_blas()
    def fold_in(self, user: Any, ratings: Mapping[Any, float]) -> Self:
        """Add a new user from their ratings by item. All else stays as it is.

        Args:
            user: The user's label.
            ratings: The user's ratings, by item.

        Returns:
            The model itself, with the new user.
        """
        self._require_fit()
        if Lookup(self.users_).get(user) >= 0:
            raise PriorlyError(f"user {user!r} is known already; fit again to add to their ratings")
        if not isinstance(ratings, Mapping | pd.Series) or not len(ratings):
            raise PriorlyError("ratings must map at least one item to its rating")
        labels, given = zip(*ratings.items(), strict=True)
        items = np.array(list(map(Lookup(self.items_).get, labels)))
        if (items < 0).any():
            strange = [label for label, at in zip(labels, items, strict=True) if at < 0]
            raise PriorlyError(f"the model does not know these items: {listing(strange)}")
        values = (_read_ratings(given, items.size) - self.centre_) / self.scale_
        draws, _, width = self.user_draws_.shape
        side = Side(0 * items, np.arange(items.size), values, 1, width)
        rng, rows, noise = generator(self.random_state), [], 0.0
        for draw in range(draws):
            side.line, side.prior = self.user_lines_[draw], self.user_priors_[draw]
            others = np.ascontiguousarray(self.item_draws_[draw, items], float)
            shape, rate = self.noise_priors_[draw]
            for _ in range(_FOLDING_SWEEPS):
                side.draw_rows(others, np.ones(items.size), rng)
                side.draw_precisions(shape, rate, rng)
            rows.append(side.rows[0].copy())
            noise += 1 / side.precisions[0] / draws
        self.user_draws_ = np.insert(self.user_draws_, len(self.users_), rows, axis=1)
        self.noise_ = np.insert(self.noise_, len(self.users_), noise)
        self.users_, self.seen_ = [*self.users_, user], np.r_[self.seen_, items.astype(np.int32)]
        self.starts_, self.n_rows_ = np.r_[self.starts_, self.seen_.size], self.seen_.size
        return self

    def summary(self) -> pd.DataFrame:
        """The posterior of the parameters that all users and items share."""
        self._require_fit()
        return summarise_draws(self.posterior_, self.posterior_)

    def plot(self) -> Any:
        """The items that the average user would rate highest."""
        from priorly.report.rankings import plot_intervals

        self._require_fit()
        typical = self.user_draws_[:, :-2].mean(axis=1, keepdims=True)
        draws = self.centre_ + self.scale_ * rate_pairs(typical, self.item_draws_[:, :-2])
        best = np.argsort(-draws.mean(axis=0))[:20]
        labels = [self.items_[at] for at in best]
        return plot_intervals(draws[:, best], labels, "The best items for the average user")

    def heading(self) -> list[str]:
        sizes = f"{len(self.users_):,} users of {len(self.items_):,} items"
        return [self._call(), f"{self.n_rows_:,} ratings by {sizes}"]

    def input_columns(self, learning: bool) -> InputColumns:
        return InputColumns(
            self.columns_, levels=dict(zip(self.columns_, (self.users_, self.items_), strict=True))
        )

    def row_problems(self, frame: Any) -> Array:
        return np.where(frame.isna().any(axis=1), "no user or no item", "").astype(object)

    def check_state(self) -> None:
        require(self.user_draws_.shape[1] == len(self.users_) + 2, "users do not match their draws")
        require(self.item_draws_.shape[1] == len(self.items_) + 2, "items do not match their draws")


def _collect(chain: GibbsChain, draws: int, thinning: int, progress: Progress) -> dict[str, Any]:
    users, items = chain.users, chain.items
    kept = [np.empty((draws, len(x.rows) + 2, x.rows.shape[1]), np.float32) for x in (users, items)]
    priors, noise = [], np.zeros(len(users.rows) + 1)
    for draw in range(draws):
        for _ in range(thinning):
            chain.sweep()
            progress.advance()
        kept[0][draw], kept[1][draw] = (
            users.with_new_row(chain.rng),
            items.with_new_row(chain.rng),
        )
        priors.append((users.line, users.prior, (chain.shape, chain.rate)))
        noise += np.r_[1 / users.precisions, chain.rate / (chain.shape - 1)] / draws
    names = "user_lines_", "user_priors_", "noise_priors_"
    state = dict(zip(names, map(np.array, zip(*priors, strict=True)), strict=True))
    return state | {"user_draws_": kept[0], "item_draws_": kept[1], "noise_": noise}


def _sampling_error(state: dict[str, Any], users: Integers, items: Integers) -> tuple[float, float]:
    """The Monte Carlo error in predictive SDs, and the typical ESS, from the chain's two halves."""
    draws = rate_pairs(state["user_draws_"][:, users], state["item_draws_"][:, items]).astype(float)
    first, second = (half.mean(axis=0) for half in np.array_split(draws, 2))
    errors, variance = ((first - second) / 2) ** 2, draws.var(axis=0)
    ess = min(variance.mean() / (errors.mean() + 1e-300), len(draws))
    return float(np.sqrt(np.mean(errors / (variance + state["noise_"][users])))), float(ess)


def _read_pairs(pairs: Any, names: list[str] | None = None) -> tuple[list[str], Labels, Labels]:
    frame = pd.DataFrame(pairs) if isinstance(pairs, np.ndarray) else as_frame(pairs)
    if list(frame) == [0, 1]:
        frame = frame.set_axis(names or ["user", "item"], axis=1)
    frame = frame.rename(columns=str)
    for wanted in (["user", "item"], names):
        frame = frame[wanted] if wanted and set(wanted) <= set(frame) else frame
    if frame.shape[1] != 2 or not len(frame):
        raise PriorlyError("pairs needs at least one row, and two columns: the user, then the item")
    who, what = (as_labels(frame.iloc[:, at]) for at in range(2))
    missing = (who.codes < 0) | (what.codes < 0)
    if missing.any():
        raise PriorlyError(f"row {missing.argmax() + 1} has no user or no item")
    return list(frame), who, what


def _read_ratings(ratings: Any, size: int) -> Vector:
    try:
        values = np.asarray(ratings, float)
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"ratings must be numbers: {error}") from None
    if values.shape != (size,):
        raise PriorlyError(f"there are {size:,} pairs, but the ratings have shape {values.shape}")
    if not np.isfinite(values).all():
        raise PriorlyError(f"row {np.isfinite(values).argmin() + 1} has no finite rating")
    return values
