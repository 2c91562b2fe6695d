"""From the trace of a run to its observations and changes. May import `records` and below."""
