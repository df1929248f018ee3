"""Data in partitions: Dask, scanned files and checkpoints."""
