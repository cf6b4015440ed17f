"""Seeds for episodes, weights and sampling, all derived from the user's one seed."""

import hashlib


def derive_seed(*path: int | str) -> int:
    """Hashes a path such as `(seed, "episode", env, index)` to a 63-bit seed.

    Hashing keeps the streams independent: with `seed + index`, neighbouring environments and
    neighbouring seeds would repeat each other's episodes.
    """
    digest = hashlib.blake2b("\0".join(map(str, path)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
