"""Works out from a game's Lua and settings which events can occur, and with which values.

Where that is uncertain, the answer is that they can.
"""

import collections
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from substrates_rl.engine import content
from substrates_rl.engine.events import names_of_call, names_player, plain_value

# What the fields of Melting Pot's own events hold: a component's argument, ...
_ARGUMENT_IN = {
    "ore_type": "Ore.minNumMiners",
    "class": "Resource.resourceClass",
    "item_dropped_into_pot/item": "CookingPot.acceptedItems",
    "receiver_accepted_item/item": "Receiver.acceptedItems",
    "player_coin_type": "PlayerCoinType.coinType",
}
# ... a number from 1 to an argument, ...
_UP_TO = {
    "source_type": "Inventory.numTokenTypes",
    **dict.fromkeys(("berry_color", "source_berry", "target_berry"), "Coloring.numColors"),
}
# ... one of a few words, or some word of the game's. All others hold numbers.
_WORDS_IN = {"cooked_item": {"soup"}, "seatSide": {"L", "R"}}
_TEXT_FIELD = re.compile(
    r"(coin|fruit|mushroom)_type|(\w+_)?(role|name|compound|identity|attempted|child)"
    r"|team|height|pot|receiver|item(_\d)?"
)

_TOKEN = re.compile(r"""'[^'\n]*'|"[^"\n]*"|--\[\[.*?\]\]|--[^\n]*|.""", re.S)
_LITERAL = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\d+(?:\.\d+)?)""")
_METHOD = re.compile(r"^function (\w+):.*?(?=^\S)", re.S | re.M)
_COMPONENT = re.compile(r"^local (\w+) = class\.Class\(\s*component\.Component\)", re.M)


class Values(NamedTuple):
    """What a field can hold."""

    listed: frozenset[str] = frozenset()
    any_number: bool = False
    any_text: bool = False

    def allow(self, value: str) -> bool:
        is_number = re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", value := plain_value(value))
        return value in self.listed or (self.any_number if is_number else self.any_text)


Events = dict[str, dict[str, list[Values]]]  # By name and field, with an item for each call.


def declared_events(lua_files: Iterable[Path]) -> dict[str, set[str]]:
    """Returns every event that these files raise, whichever objects a game has.

    Each comes with the literals in its calls, among which are its fields' names.
    """
    events: dict[str, set[str]] = {}
    for path in lua_files:
        for name, literals in _calls(path.read_text(errors="replace")):
            for event in names_of_call(name, words := set(filter(None, literals)) - {"dict"}):
                events.setdefault(event, set()).update(words)
    return events


def possible_events(root: Path, episodes: Sequence[Mapping[str, str]], players: int) -> Events:
    """Takes the Melting Pot tree that a game runs, and the engine's settings for some episodes."""
    level = Path(episodes[0]["prelude.level"])
    texts, arguments = _loaded_lua(root, level), _arguments(episodes)
    used = {name.partition(".")[0] for name in arguments}
    level_text = "\n".join(text for path, text in texts.items() if path.is_relative_to(level))
    every_text, stock_texts = "\n".join(texts.values()), _stock_lua()
    words = {"true", "false", "nil", *re.findall(r"""['"]([\w ]+)['"]""", every_text)}
    for settings in episodes:
        words.update(settings.values(), (part for key in settings for part in key.split(".")))

    events: Events = {}
    for path, text in texts.items():
        replaced = () if path.is_relative_to(level) else _COMPONENT.findall(level_text)
        idle = {
            kind
            for kind in _COMPONENT.findall(text)
            if (kind not in used or kind in replaced) and not _is_borrowed(kind, every_text)
        }
        for name, literals in _calls(text, idle):
            for event in names_of_call(name, filter(None, literals)):
                fields = events.setdefault(event, {})
                for field, value in zip(literals[1::2], literals[2::2], strict=False):
                    if value is not None:
                        values = Values(frozenset({plain_value(value)}))
                    elif field and names_player(field):
                        values = _counting_to(players)
                    elif field and text in stock_texts:
                        values = _stock_values(name, field, arguments, words)
                    else:
                        values = Values(any_number=True, any_text=True)
                    fields.setdefault(field or "", []).append(values)
    return events


def _loaded_lua(root: Path, level: Path) -> dict[Path, str]:
    """Reads the level's files, the library's, and those of other levels that it mentions."""
    lua, texts = root / "meltingpot/lua", dict[Path, str]()
    folders = [level]
    for folder in folders:
        texts |= {path: path.read_text(errors="replace") for path in sorted(folder.rglob("*.lua"))}
        code = re.sub(r"--\[\[.*?\]\]|--[^\n]*", "", "\n".join(texts.values()), flags=re.S)
        mentioned = set(re.findall(r"""(?<=['"./])\w+(?=['"./])""", code))
        folders += [p for p in lua.glob("levels/*") if p.name in mentioned and p not in folders]
    library = (path for path in lua.glob("modules/**/*.lua") if not path.stem.endswith("_test"))
    return texts | {path: path.read_text(errors="replace") for path in library}


def _stock_lua() -> set[str]:
    root = content.content_root()
    paths = root.glob("meltingpot/lua/**/*.lua") if content.is_unmodified(root) else ()
    return {path.read_text(errors="replace") for path in paths}


def _arguments(episodes: Sequence[Mapping[str, str]]) -> dict[str, set[str]]:
    """Returns the values of each `Component.argument`. A component's own name has an entry too."""
    found: dict[str, set[str]] = collections.defaultdict(set)
    for settings in episodes:
        for key, value in settings.items():
            owner, _, path = key.partition(".kwargs.")
            if key.endswith(".component"):
                found[value] = set()
            elif kind := settings.get(f"{owner}.component"):
                found[f"{kind}.{path.partition('.')[0]}"].add(plain_value(value))
    return dict(found)


def _is_borrowed(kind: str, text: str) -> bool:
    """Returns whether Lua derives from a component, builds it, or gives it another name."""
    uses = rf"Class\(\s*{kind}\b|\w\.{kind}\b|\b{kind}\s*[({{]|component\W*= *['\"]{kind}['\"]"
    aliases = rf"\b(?!{kind}\b)\w+ = {kind}\b(?![.:])|registry\.getComponent\(['\"]{kind}['\"]"
    return any(re.search(f"{uses}|{aliases}", line) for line in text.split("\n") if kind in line)


def _calls(text: str, idle: Collection[str] = ()) -> Iterator[tuple[str, list[str | None]]]:
    """Yields the name and the other arguments of `events:add`, but not in `idle` components.

    An argument that is not a literal is None.
    """
    text = _METHOD.sub(lambda method: "" if method[1] in idle else method[0], text)
    for call in re.finditer(r"events:add\(", text):
        arguments, depth = [""], 0
        for token in (found[0] for found in _TOKEN.finditer(text, call.end())):
            if (depth := depth + (token in ("(", "{")) - (token in (")", "}"))) < 0:
                break
            if token == "," and not depth:
                arguments.append("")
            elif not token.startswith("--"):
                arguments[-1] += token
        name, *literals = map(_literal, arguments)
        if name:
            yield name, literals


def _literal(argument: str) -> str | None:
    found = _LITERAL.fullmatch(argument.strip())
    return found[found.lastindex or 0] if found else None


def _stock_values(
    event: str, field: str, arguments: Mapping[str, set[str]], words: Collection[str]
) -> Values:
    argument = _ARGUMENT_IN.get(field) or _ARGUMENT_IN.get(f"{event}/{field}", "")
    if listed := arguments.get(argument) or _WORDS_IN.get(field):
        return Values(frozenset(listed))
    if counts := arguments.get(_UP_TO.get(field, "")):
        return _counting_to(int(max(map(float, counts))))
    if _TEXT_FIELD.fullmatch(field):
        return Values(frozenset(word for word in words if word[:1].isalpha()))
    return Values(any_number=True)


def _counting_to(last: int) -> Values:
    return Values(frozenset(map(str, range(1, last + 1))))
