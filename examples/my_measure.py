"""A measure of your own: substrates-rl evaluate RUN --measures examples/my_measure.py:idleness."""

import substrates_rl as srl


def idleness(trace: srl.Trace) -> float:
    """The share of steps in which a focal player who was on the map did nothing."""
    idle = trace.actions == 0
    return float(idle[trace.present & trace.is_focal].mean())
