"""Seeds the global generators that plug-ins draw from, CUDA's included."""

import contextlib
from collections.abc import Iterator

import torch

from substrates_rl._util.global_streams import GlobalStreams


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python's, numpy's and torch's generators for a block, and restores the caller's.

    It does not initialise CUDA.
    """
    with contextlib.ExitStack() as stack:
        if torch.backends.cuda.is_built() and not torch.cuda.is_initialized():
            # CUDA has no state to save yet, but the block may start it. torch queues these seeds.
            # The second puts back what the caller's `torch.manual_seed` had queued.
            torch.cuda.manual_seed_all(seed)
            stack.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        with GlobalStreams(seed).active():
            yield
