"""Draws confused tiles side by side, at full size and at the audited size."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from substrates_rl.audits.confusions import Confusion

_MOST_ROWS = 12
_TILE, _GAP, _PANEL, _TOP = 48, 8, 560, 78
_INK, _FAINT, _ALARM = "#202124", "#70757a", "#b3261e"


def draw_confusions(
    substrate: str, size: int, by_rescale: Mapping[str, Sequence[Confusion]]
) -> bytes:
    pitch = _TILE + _GAP
    rows = max(1, min(_MOST_ROWS, max(map(len, by_rescale.values()))))
    image = Image.new("RGB", (_PANEL * len(by_rescale), _TOP + rows * pitch + _GAP), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    draw.text((_GAP, _GAP), substrate, _INK, ImageFont.load_default(18))
    for panel, (rescale, confusions) in enumerate(by_rescale.items()):
        left = _GAP + panel * _PANEL
        shown = f", the first {_MOST_ROWS}" * (len(confusions) > _MOST_ROWS)
        draw.text((left, 36), f"{rescale}: {len(confusions)} confused pairs{shown}", _INK, font)
        draw.text((left, _TOP - 20), "at size 8", _FAINT, font)
        draw.text((left + 2 * pitch + _GAP, _TOP - 20), f"at size {size}", _FAINT, font)
        for row, confusion in enumerate(confusions[:_MOST_ROWS]):
            top = _TOP + row * pitch
            for column, cell in enumerate(confusion.cells):
                image.paste(_enlarged(cell.pixels()), (left + column * pitch, top))
                corner = left + (2 + column) * pitch + _GAP, top
                image.paste(_enlarged(cell.pixels(size, rescale)), corner)
            likeness = "the same" if confusion.exact else "nearly the same"
            text = (
                f"{' / '.join(confusion.things)}\n{likeness}, in {confusion.share:.0%} of sightings"
            )
            colour = _ALARM if confusion.matters else _FAINT
            draw.text((left + 4 * pitch + 2 * _GAP, top + 6), text, colour, font)
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def is_such_a_picture(path: Path) -> bool:
    """Goes by the size, which an audit of an earlier release shares."""
    try:
        with Image.open(path) as image:
            return image.width == 2 * _PANEL and not (image.height - _TOP - _GAP) % (_TILE + _GAP)
    except OSError:
        return False


def _enlarged(tile: np.ndarray) -> Image.Image:
    return Image.fromarray(tile).resize((_TILE, _TILE), Image.Resampling.NEAREST)
