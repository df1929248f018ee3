"""From files and containers to typed columns."""
