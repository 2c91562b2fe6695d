"""The processes that act for the API's caller. May import what `sandbox` may."""
