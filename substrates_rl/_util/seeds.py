"""Seeds for episodes, weights and sampling, all derived from the user's one seed."""

import hashlib


def derive_seed(*path: int | str) -> int:
    """A 63-bit seed for a path such as `(seed, "episode", env, index)`.

    Hashing keeps the streams apart: with `seed + index`, neighbouring environments and
    neighbouring seeds would replay each other's episodes.
    """
    digest = hashlib.blake2b("\0".join(map(str, path)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
