"""Worker processes, their pool and heartbeat, and Dask. This package has no RL code."""
