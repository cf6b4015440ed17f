"""Compiled CPU kernels. Each has a plain reference version, which tests compare it with."""
