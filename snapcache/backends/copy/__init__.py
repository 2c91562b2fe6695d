"""The backend that copies the workspace to another path. May import `process` and below."""
