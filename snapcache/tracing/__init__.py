"""Watches a command with ptrace, stopped only where a seccomp filter says so."""
