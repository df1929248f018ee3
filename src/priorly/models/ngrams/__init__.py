"""A smoothed n-gram model of word sequences, for speech and translation."""
