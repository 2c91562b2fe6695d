"""`snapcache serve`: one cache service for snapcache, Turborepo, ccache and Bazel."""
