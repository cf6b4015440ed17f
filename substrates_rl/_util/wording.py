"""Counts and numbers as text for people."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Returns "1 network" or "1,000 networks"."""
    return (
        f"{count:,} {noun}"
        if count == 1
        else f"{count:,} {noun}{'es' if noun.endswith('tch') else 's'}"
    )


def shown(text: object) -> str:
    """Names substrate files as users type them, without the `:get_config` that configs store."""
    return str(text).replace(".py:get_config", ".py")


def with_margin(mean: float | None, interval: Sequence[float | None], digits: int) -> str:
    """Formats a mean with the wider side of its interval, as in "1.5 ± 0.2"."""
    if mean is None:
        return "-"
    sides = [abs(end - mean) for end in interval if end is not None]
    return f"{mean:z.{digits}f}" + (f" ± {max(sides):z.{digits}f}" if sides else "")
