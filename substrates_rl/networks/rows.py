"""Assigns the rows of the weight matrix to agents and networks.

A row is the unit of learning work that is given to a worker. Every agent has at least one. An agent
with a large minibatch has several identical rows, one for each shard of it, so that learning can
use more cores than there are agents. The number of rows depends only on the config, so results do
not depend on the number of workers.
"""

import dataclasses
from collections.abc import Sequence

Groups = Sequence[Sequence[int]]  # For each network, its agents or its rows.

_LEAST_STEPS = 256  # Per shard. With fewer, summing gradients would cancel much of the speed-up.
_MOST_ROWS = 64


def sharing_groups(sharing: str, roles: Sequence[str]) -> list[list[int]]:
    keys = {"none": range(len(roles)), "role": roles, "all": [0] * len(roles)}[sharing]
    return [[a for a, key in enumerate(keys) if key == group] for group in dict.fromkeys(keys)]


def shard_count(agents: int, sequences: int, sequence_length: int) -> int:
    """Returns the number of shards for a minibatch of `sequences` sequences per agent."""
    most = min(sequences * sequence_length // _LEAST_STEPS, _MOST_ROWS // agents)
    return max((count for count in range(1, most + 1) if sequences % count == 0), default=1)


@dataclasses.dataclass(frozen=True)
class Rows:
    """The layout of the rows: an agent's shard is row `agent * shards + shard`."""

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
