"""What differs between kernels and systems. May import no other folder."""
