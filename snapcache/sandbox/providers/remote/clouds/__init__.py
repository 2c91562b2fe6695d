"""Machines that a cloud rents out, through its SDK. May import what `sandbox` may."""
