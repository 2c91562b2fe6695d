"""A content-addressed snapshot and task cache."""
