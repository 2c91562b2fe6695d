"""What runs on the far side. May import only the standard library of Python 3.7."""
