"""Finds the fewest sprites that, drawn one above another, give exactly a tile's pixels."""

import numba
import numpy as np

from substrates_rl.adapters.caching import cached_njit

MOST_SPRITES = 8
_MOST_TRIES = 3_000_000  # Bounds the search for a tile that no stack gives.
_ROUNDING = 3.0  # How far a few blends in whole numbers can be from exact ones.


@cached_njit
def drawn(images: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Draws `images` [image, pixel, RGBA] in the order of `stack` on black, as the engine does."""
    pixels = np.zeros((images.shape[1], 3), np.int64)
    for image in stack:
        for pixel in range(len(pixels)):
            alpha = np.int64(images[image, pixel, 3])
            for channel in range(3):
                mixed = (
                    alpha * images[image, pixel, channel] + (255 - alpha) * pixels[pixel, channel]
                )
                pixels[pixel, channel] = (mixed + 127) // 255
    return pixels


@numba.njit(inline="always")
def _peel(image: np.ndarray, above: np.ndarray, below: np.ndarray) -> bool:
    """Takes an image off the top. Returns whether it shows, and what is left could be drawn.

    `above` and `below` are [pixel, 4]: the colour that is left to explain, and the share of the
    light that passes the images taken so far.
    """
    shows = False
    for pixel in range(len(image)):
        share = above[pixel, 3] * image[pixel, 3] / 255
        passes = below[pixel, 3] = above[pixel, 3] - share
        shows |= share > 0
        slack = 0.5 if share == 1 else _ROUNDING
        for channel in range(3):
            left = below[pixel, channel] = above[pixel, channel] - share * image[pixel, channel]
            if left < -slack or left > 255 * passes + slack:
                return False
    return shows


@cached_njit
def match(
    tile: np.ndarray, images: np.ndarray, candidates: np.ndarray, lower: np.ndarray
) -> tuple[bool, np.ndarray]:
    """Searches from the top down, for ever more sprites. Of equal stacks, the first found wins.

    Args:
        tile: uint8 [pixel, RGB].
        images: uint8 [image, pixel, RGBA].
        candidates: The images of each layer, from the top layer down.
        lower: For each candidate, the first one of the next layer.

    Returns:
        Whether a stack was found, and its images from the bottom up.
    """
    left = np.ones((MOST_SPRITES + 1, len(tile), 4))
    left[0, :, :3] = tile
    chosen, tries = np.zeros(MOST_SPRITES + 1, np.int64), 0
    if not tile.any():
        return True, chosen[:0]
    for count in range(1, MOST_SPRITES + 1):
        depth, chosen[0], goes_deeper = 0, 0, False
        while depth >= 0 and tries < _MOST_TRIES:
            if chosen[depth] == len(candidates):
                depth -= 1
                chosen[depth] += 1
                continue
            tries += 1
            if _peel(images[candidates[chosen[depth]]], left[depth], left[depth + 1]):
                if depth + 1 < count:
                    depth += 1
                    chosen[depth] = lower[chosen[depth - 1]]
                    continue
                goes_deeper = True
                if left[count, :, :3].max() <= _ROUNDING:
                    stack = candidates[chosen[:count]][::-1].copy()
                    if (drawn(images, stack) == tile).all():
                        return True, stack
            chosen[depth] += 1
        if not goes_deeper:
            break
    return False, chosen[:0]
