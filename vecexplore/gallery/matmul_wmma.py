"""A kernel."""

KERNELS: tuple = ()
