"""Finds secrets in what is stored, and keeps that from leaving. May import `records` and below."""
