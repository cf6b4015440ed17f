"""Worker processes, their pool and heartbeat, and Dask. Nothing here knows of RL."""
