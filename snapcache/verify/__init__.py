"""Compares what the cache gives with what the plain command gives."""
