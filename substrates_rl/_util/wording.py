"""Counts and numbers as text for people."""


def counted(count: int, noun: str) -> str:
    """Returns "1 network" or "1,000 networks"."""
    return (
        f"{count:,} {noun}"
        if count == 1
        else f"{count:,} {noun}{'es' if noun.endswith('ch') else 's'}"
    )


def shown(text: object) -> str:
    """Names substrate files as users type them, without the `:get_config` that configs store."""
    return str(text).replace(".py:get_config", ".py")
