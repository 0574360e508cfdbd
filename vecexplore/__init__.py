"""Step a kernel through GPU vectorization, and run every stage."""
