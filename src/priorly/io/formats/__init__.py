"""Formats other than tables: BIF, g2o, audio, mail and bare matrices."""
