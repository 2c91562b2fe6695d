"""What release 0.1.0 stored and promised, and the tests that hold later code to it."""
