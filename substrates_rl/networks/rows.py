"""Which row of the matrix of weights belongs to whom.

A row is the unit of learning that one worker takes. Every agent has at least one. An agent with a
large minibatch has several equal ones, each for a shard of it, so that learning can use more cores
than there are agents. Their number depends on the config alone, and so do the results.
"""

import dataclasses
from collections.abc import Sequence

Groups = Sequence[Sequence[int]]  # For each network, its agents or its rows.

_LEAST_STEPS = 256  # In a shard. Below this, adding up gradients would cost much of the gain.
_MOST_ROWS = 64


def sharing_groups(sharing: str, roles: Sequence[str]) -> list[list[int]]:
    keys = {"none": range(len(roles)), "role": roles, "all": [0] * len(roles)}[sharing]
    return [[a for a, own in enumerate(keys) if own == key] for key in dict.fromkeys(keys)]


def shard_count(agents: int, sequences: int, sequence_length: int) -> int:
    """For minibatches of so many sequences an agent."""
    most = min(sequences * sequence_length // _LEAST_STEPS, _MOST_ROWS // agents)
    return max((count for count in range(1, most + 1) if sequences % count == 0), default=1)


@dataclasses.dataclass(frozen=True)
class Rows:
    """Row `agent * shards + shard`."""

    agent_groups: Groups
    shards: int = 1

    def __len__(self) -> int:
        return self.shards * sum(map(len, self.agent_groups))

    @property
    def groups(self) -> list[list[int]]:
        """For each network, its rows."""
        return [
            [agent * self.shards + shard for agent in group for shard in range(self.shards)]
            for group in self.agent_groups
        ]


def network_of(groups: Groups) -> list[int]:
    """Returns the index of the network that each agent, or each row, belongs to."""
    owners = {member: index for index, group in enumerate(groups) for member in group}
    return [owners[member] for member in sorted(owners)]
