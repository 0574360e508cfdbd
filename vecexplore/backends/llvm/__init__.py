"""Kernels as LLVM IR for the CPU."""
