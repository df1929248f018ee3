"""Image restoration: one prior on patches, and a likelihood for each kind of damage."""
