"""Rollout and replay buffers, in shared memory."""
