"""How old an object may be for a new entry to rely on it.

A bucket's lifecycle rule removes each object by its own age, and an entry dies with the first of
its packs. So under a rule of N days, an entry lasts at least N - BORROWING_DAYS.
"""

DAY = 24 * 3600
# Unchanged blobs are sent again this often. A rule of 30 days then keeps about five copies.
BORROWING_DAYS = 7


def is_young(written: float, now: float) -> bool:
    """Clocks differ a little, but a date that lies days ahead says nothing of an object's age."""
    return -DAY < now - written < BORROWING_DAYS * DAY
