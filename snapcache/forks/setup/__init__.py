"""Runs or finds a fork's setup, and unpacks its layers. May import what `forks` may."""
