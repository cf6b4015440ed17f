"""Writes docs/images/zoo.gif: six of the zoo's populations, each in its first self-play episode."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from substrates_rl.config.game import game_settings
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.evaluation.scenario_setup import set_up_scenario
from substrates_rl.players.match import episode_seed
from substrates_rl.zoo import ZOO_PREFIX

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "zoo.gif"
_SUBSTRATES = (
    "collaborative_cooking__crowded",
    "territory__open",
    "clean_up",
    "paintball__king_of_the_hill",
    "externality_mushrooms__dense",
    "collaborative_cooking__forced",
)
_STEPS, _COLUMNS, _TILE, _TITLE, _MARGIN = 150, 3, (312, 184), 22, 6
_INK, _PAPER = "#eeeeee", "#202124"


def _maps(substrate: str) -> Iterator[Image.Image]:
    population, game = ZOO_PREFIX + substrate, game_settings()
    chosen, _, match, _, *_ = set_up_scenario(population, "self_play", None, game, None, (), None)
    episode = match.start([episode_seed(0, chosen, 0)], also_sizes=[FULL_SPRITE_SIZE])
    for _ in range(_STEPS):
        yield Image.fromarray(episode.batch.level(0, FULL_SPRITE_SIZE).observe("WORLD.RGB", 0))
        episode.act()
        episode.step()


def _frame(maps: tuple[Image.Image, ...]) -> Image.Image:
    width, height = _TILE[0] + _MARGIN, _TILE[1] + _TITLE
    rows = len(maps) // _COLUMNS
    frame = Image.new("RGB", (_COLUMNS * width + _MARGIN, rows * height + _MARGIN), _PAPER)
    draw, font = ImageDraw.Draw(frame), ImageFont.load_default(13)
    for place, (substrate, world) in enumerate(zip(_SUBSTRATES, maps, strict=True)):
        left, top = _MARGIN + place % _COLUMNS * width, place // _COLUMNS * height
        draw.text((left + _TILE[0] // 2, top + 4), substrate, _INK, font, "ma")
        tile = ImageOps.pad(world, _TILE, Image.Resampling.NEAREST, _PAPER)
        frame.paste(tile, (left, top + _TITLE))
    return frame


def main() -> None:
    frames = [_frame(maps) for maps in zip(*map(_maps, _SUBSTRATES), strict=True)]
    # With one palette for all frames, the file stores only the pixels that change.
    palette = frames[len(frames) // 2].quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(PICTURE, save_all=True, append_images=rest, duration=100, loop=0)


if __name__ == "__main__":
    main()
