"""WASI preview 1 over a file system in memory.

wasmtime's own WASI shows the host's clock, inode numbers and order of listings, can't bound what
is written, and blocks where no timeout reaches. Here no path of a guest is given to the kernel to
resolve, and every answer is a function of the inputs.
"""
