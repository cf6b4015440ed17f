"""Shrinks a frame by averaging square blocks of pixels."""

import numpy as np

from substrates_rl.adapters.caching import cached_njit


def area_pool_reference(frame: np.ndarray, factor: int) -> np.ndarray:
    height, width, channels = frame.shape
    blocks = frame.reshape(height // factor, factor, width // factor, factor, channels)
    return np.floor(blocks.mean((1, 3)) + 0.5).astype(np.uint8)


@cached_njit
def area_pool(frame: np.ndarray, factor: int) -> np.ndarray:
    height, width, channels = frame.shape
    lines = frame.reshape(height, width * channels)
    small = np.empty((height // factor, width // factor, channels), np.uint8)
    sums = np.empty(width * channels, np.uint16)
    scale = np.float32(1 / factor**2)
    for y in range(height // factor):
        sums[:] = 0
        for line in lines[y * factor : (y + 1) * factor]:
            for i in range(len(sums)):
                sums[i] += line[i]
        for x in range(width // factor):
            for channel in range(channels):
                total = factor**2 // 2
                for column in range(x * factor, (x + 1) * factor):
                    total += sums[np.uintp(column * channels + channel)]
                small[y, x, channel] = int(total * scale)
    return small
