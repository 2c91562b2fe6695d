"""The entry point."""

import gc

from snapcache.quick_import import load


def main() -> None:
    # A hit makes little garbage and lives for milliseconds.
    gc.disable()
    load("snapcache.cli.entry").main()


if __name__ == "__main__":
    main()
