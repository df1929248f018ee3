"""What every distribution can do, and what scalar distributions share."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions import densities
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, floats
from priorly.numerics.random import generator
from priorly.numerics.special import special


class Domain(NamedTuple):
    """The values that a parameter may take."""

    description: str
    holds: Callable[[Array], Array]

    def check(self, value: Any, subject: str) -> Array:
        """`value` as floats; an error names the first entry outside the domain."""
        try:
            array = np.array(value, np.float64)
        except (TypeError, ValueError):
            raise PriorlyError(f"{subject} must be {self.description}, not {value!r}") from None
        inside = self.holds(array)
        if not inside.all():
            raise PriorlyError(f"{subject} must be {self.description}, not {array[~inside][0]:g}")
        array.flags.writeable = False
        return array


REAL = Domain("a finite number", np.isfinite)
EXTENDED = Domain("a number", lambda x: ~np.isnan(x))
POSITIVE = Domain("positive and finite", lambda x: (x > 0) & (x < math.inf))
NON_NEGATIVE = Domain("finite and not negative", lambda x: (x >= 0) & (x < math.inf))
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
COUNT = Domain("a whole number from 0 up", lambda x: (x >= 0) & (x < math.inf) & (x == np.floor(x)))


def numbers(values: Any, subject: str) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"{subject} must be a number: {error}") from None


class Symbolic:
    """Stands for numbers that are not known yet, while the modelling language traces a model."""

    def log_density(self, distribution: Any, x: Any) -> Any:
        raise NotImplementedError


def is_symbolic(value: Any) -> bool:
    return _first_symbolic(value) is not None


def _first_symbolic(value: Any) -> Symbolic | None:
    if isinstance(value, Symbolic):
        return value
    for part in value if isinstance(value, list | tuple) else ():
        if not isinstance(part, float | int) and (found := _first_symbolic(part)) is not None:
            return found
    return None


class Deferred(Symbolic):
    """What a distribution's class gives for symbolic parameters: its arguments, as given."""

    def __init__(self, kind: type, parameters: dict[str, Any]) -> None:
        self.kind, self.parameters = kind, parameters

    def __repr__(self) -> str:
        return f"{self.kind.__name__}({', '.join(self.parameters)})"

    def log_prob(self, x: Any) -> Any:
        return self.log_density(self, x)

    def log_density(self, distribution: Any, x: Any) -> Any:
        witness = _first_symbolic(list(self.parameters.values()))
        assert witness is not None
        return witness.log_density(distribution, x)


class Distribution:
    """An immutable distribution, or an array of them. Arguments broadcast against `shape`."""

    discrete: bool = False

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one value: empty for a number."""
        return ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of distributions."""
        raise NotImplementedError

    def mean(self) -> Any:
        raise NotImplementedError

    def var(self) -> Any:
        raise NotImplementedError

    def std(self) -> Any:
        return np.sqrt(self.var())

    def log_prob(self, x: Any) -> Any:
        """The log of the density or mass at `x`; minus infinity outside the support."""
        raise NotImplementedError

    def cdf(self, x: Any) -> Any:
        """The probability of a value at most `x`."""
        raise NotImplementedError

    def quantile(self, q: Any) -> Any:
        """The smallest value whose `cdf` is at least `q`."""
        return self._quantile(PROBABILITY.check(q, "a quantile's probability"))[()]

    def interval(self, mass: Any = 0.9) -> tuple[Any, Any]:
        """The central interval that holds `mass`, as `(low, high)`."""
        outside = (1 - PROBABILITY.check(mass, "an interval's mass")) / 2
        return self.quantile(outside), self.quantile(1 - outside)

    def sample(self, n: int | None = None, random_state: Any = None) -> Any:
        """`n` draws along a new first axis, or a single draw."""
        leading = () if n is None else (int(COUNT.check(n, "the number of draws")),)
        return self._sample(generator(random_state), leading + self.shape)[()]

    def _quantile(self, q: Array) -> Array:
        raise NotImplementedError

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        raise NotImplementedError


class Parametric(Distribution):
    """A distribution given by named parameters, which read as attributes or from `parameters`."""

    parameters: dict[str, Any]

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        if not is_symbolic([*arguments, *named.values()]):
            return super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind(None, *arguments, **named)
        bound.apply_defaults()
        return Deferred(cls, {k: v for k, v in bound.arguments.items() if v is not None})

    def __init__(self, **parameters: tuple[Any, Domain]) -> None:
        checked = {
            name: domain.check(value, f"{name} of {type(self).__name__}")[()]
            for name, (value, domain) in parameters.items()
        }
        self.__dict__["parameters"] = checked

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["parameters"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a distribution cannot be changed; make a new one")

    def __eq__(self, other: Any) -> bool:
        return (
            type(other) is type(self)
            and self.parameters.keys() == other.parameters.keys()
            and all(np.array_equal(v, other.parameters[k]) for k, v in self.parameters.items())
        )

    def __hash__(self) -> int:
        return hash((type(self), *self.parameters))

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    if np.ndim(value) == 0:
        return f"{value:.6g}"
    return np.array2string(value, precision=4, threshold=8, separator=", ")


class Scalar(Parametric):
    """A distribution of one number, whose density is one of `densities`."""

    density: Any
    _shape: tuple[int, ...]

    def __init__(self, **parameters: tuple[Any, Domain]) -> None:
        super().__init__(**parameters)
        shapes = {name: value.shape for name, value in self.parameters.items()}
        try:
            self.__dict__["_shape"] = np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise PriorlyError(
                f"the parameters of {type(self).__name__} do not broadcast: shapes {shapes}"
            ) from None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def support(self) -> tuple[Any, Any]:
        """The bounds of the possible values."""
        return -math.inf, math.inf

    @property
    def density_arguments(self) -> list[Any]:
        """The parameters as the density takes them."""
        return [*self.parameters.values(), 0.0, 0.0][:3]

    def log_prob(self, x: Any) -> Any:
        if isinstance(x, Symbolic):
            return x.log_density(self, x)
        x = numbers(x, f"a value of {type(self).__name__}")
        arguments = self.density_arguments
        if self._shape:
            try:
                x, *arguments = (np.array(a) for a in np.broadcast_arrays(x, *arguments))
            except ValueError:
                raise PriorlyError(
                    f"values of shape {x.shape} do not fit distributions of shape {self._shape}"
                ) from None
        out = np.empty(x.shape)
        flat = (floats(a).reshape(-1) for a in (x, *arguments, out))
        densities.loop_over(self.density)(*flat)
        return out[()]

    def _each(self, value: Any) -> Any:
        """`value` for each distribution in the array."""
        return np.array(np.broadcast_to(value, self._shape), np.float64)[()]


def gamma_entropy(shape: Any) -> Any:
    """Of Gamma(shape, 1). The entropies of its relatives are sums of these, and so do not cancel."""
    direct = shape + special.gammaln(shape) + (1 - shape) * special.digamma(shape)
    r = 1 / np.maximum(shape, 1.0)
    series = 0.5 * np.log(2 * math.pi * math.e * shape) - r * (1 / 3 + r * (1 / 12 + r / 90))
    return np.where(shape < 1000, direct, series)[()]


def count_quantile(cdf: Callable[[Array], Array], q: Array, guess: Array, most: Any) -> Array:
    """The smallest count up to `most` whose `cdf` reaches `q`, by galloping out from a guess."""
    # Rounding in the cdf must not turn the quantile of cdf(k) into k + 1.
    wanted = np.where(q < 1, q * (1 - 1e-13), 0.0)
    probe = np.clip(np.floor(np.nan_to_num(guess, posinf=0.0)), 0, most) + 0 * wanted
    below, above = np.full_like(probe, -1.0), np.full_like(probe, most)
    step = 1.0
    while (unsettled := above > np.maximum(below + 1, below * (1 + 1e-15))).any():
        reached = cdf(probe) >= wanted
        above = np.where(unsettled & reached, probe, above)
        below = np.where(unsettled & ~reached, probe, below)
        middle = np.floor((below + above) / 2)
        probe = np.where(
            reached, np.maximum(above - step, middle), np.minimum(below + step, middle)
        )
        probe = np.maximum(probe, 0)
        step *= 2
    return np.where(q < 1, above, most)
