import numpy as np
import torch

from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.specs import ArraySpec


def test_any_state_is_kept_at_sequence_starts_only_and_comes_back_with_its_sequence():
    state = [ArraySpec((2, 3), np.dtype(np.float32)), ArraySpec((), np.dtype(np.int64))]
    buffer = RolloutBuffer(3, 8, 2, 4, {"ids": ArraySpec((), np.dtype(np.uint16))}, state)
    assert buffer["state.0"].shape == (3, 2, 2, 2, 3)
    for time in range(8):
        code = 60_000 + 100 * torch.arange(3)[:, None] + 10 * torch.arange(2) + time
        buffer.write(time, slice(0, 2), {"ids": code.numpy()})
        buffer.write_state(time, slice(0, 2), [code.numpy()[..., None, None], code.numpy()])

    batch = buffer.sequences_on().minibatch(np.array([1, 2]), np.array([[3, 0], [1, 2]]))
    starts = torch.tensor([[60_114, 60_100], [60_210, 60_204]])
    assert batch.fields["ids"].tolist() == (starts[:, None] + torch.arange(4)[:, None]).tolist()
    assert batch.state[0][..., 1, 2].tolist() == batch.state[1].tolist() == starts.tolist()
