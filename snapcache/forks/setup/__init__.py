"""Runs or finds a fork's setup, and unpacks its layers. May import `engine` and below."""
