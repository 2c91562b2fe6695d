"""The command line: the only place that prints, or reads settings and the environment."""
