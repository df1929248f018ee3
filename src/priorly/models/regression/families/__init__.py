"""Each family of responses, together with its compiled log-likelihood."""
