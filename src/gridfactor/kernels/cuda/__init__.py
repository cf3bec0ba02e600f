"""Kernels for a GPU, in the Python that CuPy compiles to CUDA."""
