"""Kernels on an NVIDIA GPU, one lane in each thread. Imported only for `device="cuda"`."""
