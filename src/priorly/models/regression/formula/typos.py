"""Typing mistakes that would silently become levels, in a table from any source."""

from priorly.errors import PriorlyError, listing
from priorly.io.tables.columns import Labels
from priorly.io.tables.labels import fold, loose
from priorly.models.regression.formula.syntax import Node

_FEW_LEVELS = 10


def _texts(node: Node, labels: Labels) -> list[str]:
    """None where `C()` or a categorical type says that the levels are meant."""
    meant = node.kind != "column" or labels.declared
    return [] if meant else [level for level in labels.levels if isinstance(level, str)]


def _typo(node: Node, fault: str) -> PriorlyError:
    return PriorlyError(
        f"column {node.text!r} has {fault}; correct it, or write C({node.text}) to keep the "
        "levels as they are"
    )


def check_spellings(node: Node, labels: Labels) -> None:
    spellings: dict[str, str] = {}
    for text in _texts(node, labels):
        if (first := spellings.setdefault(fold(text), text)) != text:
            raise _typo(node, f"{text!r} beside {first!r}")


def check_not_numbers(node: Node, labels: Labels) -> None:
    """Digits of one length throughout, as in 007 and 120, are identifiers."""
    texts = _texts(node, labels)
    if all(map(str.isdigit, texts)) and len(set(map(len, texts))) < 2:
        return
    words = [text for text in texts if isinstance(loose(text), str | bool)]
    if words and len(labels.levels) - len(words) > max(_FEW_LEVELS, len(words)):
        raise _typo(node, f"{listing(words, 3)} among numbers")
