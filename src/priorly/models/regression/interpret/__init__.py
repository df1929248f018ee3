"""Effects, model checks, leave-one-out scores and the evidence."""
