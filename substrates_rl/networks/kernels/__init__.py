"""Compiled CPU kernels. Each file holds one, beside the plain version that tests hold it to."""
