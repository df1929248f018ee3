"""Priors as they are typed on the command line: `name=Distribution(numbers)`."""

import re
from typing import Any

from priorly import distributions
from priorly.errors import PriorlyError, unknown

_PRIOR = re.compile(r"(?P<name>.+)[=~](?P<law>[^=~()]*\([^()]*\))\s*")
_DISTRIBUTION = re.compile(r"\s*(?P<kind>\w+)\s*\((?P<arguments>[^()]*)\)\s*")
_MOST_CHARACTERS = 1000


def parse_priors(texts: list[str] | None) -> dict[str, Any] | None:
    priors = {}
    for text in texts or []:
        match = _PRIOR.fullmatch(text) if len(text) <= _MOST_CHARACTERS else None
        if match is None:
            raise PriorlyError(
                f"cannot read the prior {text[:80]!r}; write it as 'age=Normal(0, 1)'"
            )
        name = match["name"].strip()
        if name in priors:
            raise PriorlyError(f"there are two priors on {name!r}")
        priors[name] = parse_distribution(match["law"])
    return priors or None


def parse_distribution(text: str) -> Any:
    match = _DISTRIBUTION.fullmatch(text)
    if match is None:
        raise PriorlyError(f"cannot read the distribution {text!r}; write it as 'Normal(0, 1)'")
    kinds = {name.lower(): name for name in distributions.__all__ if name != "Distribution"}
    kind = kinds.get(match["kind"].lower().replace("_", ""))
    if kind is None:
        raise unknown("distribution", match["kind"], kinds.values())
    arguments = [part.rpartition("=") for part in match["arguments"].split(",") if part.strip()]
    try:
        ordered = [float(value) for name, _, value in arguments if not name]
        named = {name.strip(): float(value) for name, _, value in arguments if name}
    except ValueError:
        raise PriorlyError(f"the arguments in {text.strip()!r} must be numbers") from None
    try:
        return getattr(distributions, kind)(*ordered, **named)
    except TypeError as error:
        cause = str(error).partition("() ")[2]
        raise PriorlyError(f"in {text.strip()!r}, {kind} {cause}") from None
