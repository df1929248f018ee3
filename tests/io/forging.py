"""Changing a saved file as someone who knows the format would: with a fresh checksum."""

from priorly.io.saving.archive import read_archive, write_archive


def forge(source, target, change):
    """`change(tree, arrays)` edits them in place."""
    _, tree, arrays = read_archive(source)
    change(tree, arrays)
    write_archive(target, tree, arrays)
    return target
