"""Facts about an agent's training that are reported with its scores."""

from typing import NamedTuple


class Marks(NamedTuple):
    privileged: bool = False
    trained_with_bots: bool = False
    privileged_in_training: tuple[str, ...] = ()  # Seen by a reward or a head, never by the policy.
