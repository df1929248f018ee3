"""Rewrites a format 1 document, in which a class was a "part" and a model held all its attributes."""

from typing import Any

from priorly.io.saving.format1 import regressions
from priorly.io.saving.format1.names import FIELDS, RECORDS, STATE


def upgrade(tree: Any, owner: str) -> Any:
    """The same value in format 2. `owner` names the estimator that it belongs to."""
    if isinstance(tree, list):
        return [upgrade(item, owner) for item in tree]
    if not isinstance(tree, dict) or "array" in tree:
        return tree
    if "kind" in tree:
        return {"kind": tree["kind"], "of": upgrade(tree["of"], owner)}
    if "class" in tree:
        return {"class": RECORDS.get((owner, tree["class"]), tree["class"])}
    if "part" in tree:
        name = RECORDS.get((owner, tree["part"]), tree["part"])
        return {"record": name, "fields": _fields(tree["fields"], FIELDS.get(str(name), {}), owner)}
    return _estimator(tree)


def _fields(fields: dict[str, Any], renamed: dict[str, str], owner: str) -> dict[str, Any]:
    return {renamed.get(name, name): upgrade(value, owner) for name, value in fields.items()}


def _estimator(tree: dict[str, Any]) -> dict[str, Any]:
    name = tree["estimator"]
    own = STATE.get(name, "").split()
    fitted = {key: value for key, value in tree["state"].items() if key in own}
    others = {key: value for key, value in tree["state"].items() if key not in own}
    state = _fields(fitted, FIELDS.get(name, {}), name)
    regressions.upgrade_state(name, state)
    return {
        "estimator": name,
        "arguments": _fields(tree["arguments"], {}, name),
        "state": state,
        "annotations": _fields(others, {}, name),
    }
