"""One suite for every backend. It ships, so that the author of another backend can run it."""
