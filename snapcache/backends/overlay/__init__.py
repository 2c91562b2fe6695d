"""The backend that mounts overlayfs over the workspace. May import `process` and below."""
