"""The linear schedule of learning rates, entropy costs and exploration."""


def linear_schedule(start: float, end: float, progress: float) -> float:
    """Goes from `start` to `end` as `progress` goes from 0 to 1, and is constant outside that."""
    done = min(1, max(0, progress))
    return end * done + start * (1 - done)
