"""Kernels as C. `printer` and `expressions` know no GPU language; `cuda` adds one."""
