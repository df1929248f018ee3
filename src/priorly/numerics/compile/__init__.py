"""Compiling and caching kernels. No other package touches Numba or LLVM."""
