"""`priorly recommend`."""

from typing import Any

from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source


def recommend(
    data: Source,
    /,
    *,
    user: str,
    top: int = 10,
    thompson: bool = False,
    column: list[str] | None = None,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """List the items that a user has not rated and should like most. --output writes that list.

    Args:
        data: A table of user, item and rating, or - for standard input.
        user: Whom to recommend to.
        top: How many items.
        thompson: Rank by one posterior draw, which explores, and not by the mean.
        column: Give it three times to name the columns of user, item and rating.
    """
    import priorly as pr
    from priorly.io.tables.labels import Lookup
    from priorly.models.base import check_count
    from priorly.progress import notice

    check_count(top, "--top")
    best: Any = None

    def work() -> Any:
        nonlocal best
        file = reading.open(data)
        names = column or _columns(file.names)
        if len(set(names)) != 3:
            raise pr.PriorlyError("name the user, item and rating columns, with --column for each")
        table = reading.frame(file, names, names[:2])
        fit = pr.Recommender(random_state=outputs.seed)
        fit.fit(table[names[:2]].replace("", None), table[names[2]])
        if Lookup(fit.users_).get(user) < 0:
            notice(f"user {user!r} has no ratings, so these are for a newcomer")
        best = fit.recommend(user, top, "thompson" if thompson else "mean", outputs.seed)
        return fit

    return outputs.run(
        [data], work, lambda _: best.reset_index(), answers=lambda _: {"recommendations": best}
    )


def _columns(names: list[str]) -> list[str]:
    """By their names where those tell, and else in the table's order."""
    users, ratings = ([n for n in names if n.lower().startswith(x)] for x in ("user", "rating"))
    rest = [n for n in names if n not in users + ratings and n.lower() not in ("timestamp", "date")]
    if len(users) > 1 or len(ratings) > 1 or len(users + ratings + rest) != 3:
        return []
    return [users[0] if users else rest.pop(0), *rest, *ratings]
