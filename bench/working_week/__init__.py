"""The parts of `week.py`. `history`, `project` and `comparison` are pure, and start nothing."""
