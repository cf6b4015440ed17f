"""Makes stock Melting Pot importable from its source tree."""

import dataclasses
import importlib
import sys
import types
from pathlib import Path


def import_stock(content: str, module: str) -> types.ModuleType:
    """Skips `meltingpot/__init__.py`, so that only the modules that use TensorFlow import it."""
    if "meltingpot" not in sys.modules:
        sys.modules["meltingpot"] = package = types.ModuleType("meltingpot")
        package.__path__ = [f"{content}/meltingpot"]
    return importlib.import_module(f"meltingpot.{module}")


def use_bots(content: str, folder: str) -> None:
    bots = import_stock(content, "configs.bots")
    vars(bots)["BOT_CONFIGS"] = {
        name: dataclasses.replace(
            bot, model_path=str(Path(folder, *Path(bot.model_path).parts[-2:]))
        )
        for name, bot in bots.BOT_CONFIGS.items()
    }
