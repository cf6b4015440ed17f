"""Says which platforms the wheels of dmlab2d and torch cover.

| Wheel         | Python    | Linux                               | macOS                    |
|---------------|-----------|-------------------------------------|--------------------------|
| dmlab2d 1.0.2 | 3.11–3.14 | glibc 2.35, x86-64 and ARM          | 15, Intel and ARM        |
| dmlab2d 1.0.0 | 3.11      | glibc 2.31, x86-64                  | 11 on Intel, 12 on ARM   |
| torch 2.6     | 3.11–3.13 | any of those                        | 11, ARM                  |
| torch 2.13    | 3.11–3.14 | any of those                        | 14, ARM                  |
"""

import platform
import re
import sys
from typing import NamedTuple, Self

OLDEST_TORCH = "2.6"
_NEWEST_PYTHON = (3, 14)
_CONTAINER = "Use a container or a virtual machine with Linux and glibc 2.35, such as Ubuntu 22.04"


class Platform(NamedTuple):
    system: str  # As `sys.platform`.
    machine: str
    version: tuple[int, ...]  # Of glibc or macOS; empty where there is neither.
    python: tuple[int, ...]

    @classmethod
    def current(cls) -> Self:
        library, version = platform.libc_ver()
        version = platform.mac_ver()[0] or (version if library == "glibc" else "")
        numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
        return cls(sys.platform, platform.machine(), numbers, sys.version_info[:2])

    def __str__(self) -> str:
        kind = "macOS" if self.system == "darwin" else "glibc"
        version = [f"{kind} {_dotted(self.version)}"] if self.version else []
        return ", ".join([self.system, self.machine, *version, f"Python {_dotted(self.python)}"])


# The oldest glibc or macOS that dmlab2d 1.0.2 and 1.0.0 have a wheel for.
_OLDEST: dict[tuple[str, str], tuple[tuple[int, ...], tuple[int, ...] | None]] = {
    ("linux", "x86_64"): ((2, 35), (2, 31)),
    ("linux", "aarch64"): ((2, 35), None),
    ("darwin", "arm64"): ((15,), (12,)),
}
_INTEL_MAC = (
    f"torch has no wheel for Intel Macs after 2.2, and this package needs {OLDEST_TORCH}. "
    f"{_CONTAINER}. On Apple silicon, use an arm64 Python instead."
)


def engine_advice(here: Platform) -> str:
    """Returns how to get a dmlab2d that runs on this platform."""
    if _is_intel_mac(here):
        return _INTEL_MAC
    if (oldest := _OLDEST.get((here.system, here.machine))) is None:
        return f"dmlab2d has wheels only for Linux and macOS, on x86-64 and ARM. {_CONTAINER}."
    current, previous = oldest
    if here.version >= current:
        if here.python > _NEWEST_PYTHON:
            return f"dmlab2d has no wheel for this Python; use 3.11 to {_dotted(_NEWEST_PYTHON)}."
        return f"Run `{_reinstall('dmlab2d')}`."
    kind = "macOS" if here.system == "darwin" else "glibc"
    if previous is None or here.version < previous:
        fix = "Update macOS" if here.system == "darwin" else _CONTAINER
        return f"dmlab2d needs {kind} {_dotted(previous or current)} or later. {fix}."
    cause = f"Before {kind} {_dotted(current)}, the only wheel is dmlab2d 1.0.0 for Python 3.11."
    step = "Run" if here.python == (3, 11) else "Switch to Python 3.11, and run"
    return f"{cause} {step} `{_reinstall('dmlab2d==1.0.0')}`."


def torch_advice(here: Platform) -> str:
    """Returns how to get a torch that runs on this platform."""
    if _is_intel_mac(here):
        return _INTEL_MAC
    if here.system == "darwin" and here.version < (14,):
        return "The torch in constraints.txt needs macOS 14. Run `pip install torch==2.6.0`."
    return "In this package's folder, run `pip install --force-reinstall -c constraints.txt torch`."


def _is_intel_mac(here: Platform) -> bool:
    return (here.system, here.machine) == ("darwin", "x86_64")


def _reinstall(requirement: str) -> str:
    return f"pip install --force-reinstall --no-deps --only-binary :all: {requirement}"


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
