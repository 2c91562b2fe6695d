"""`python -m snapcache`."""

from snapcache.quick_import import start as main

__all__ = ["main"]

if __name__ == "__main__":
    main()
