"""From a regression's data to its posterior: exact, approximate, sampled, updated or streamed."""
