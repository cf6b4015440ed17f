"""Cores, heads, stacked weights, acting, and their kernels."""
