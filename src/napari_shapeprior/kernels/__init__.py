"""Serial numba loops, and the thread pool that spreads them over the cores.

Kernels see C-contiguous float32 arrays whose last three axes are (z, y, x); a plane has one z. NaN marks missing data.
"""
