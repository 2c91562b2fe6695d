"""Watches a command with ptrace, stopped where a seccomp filter says. May import `host`."""
