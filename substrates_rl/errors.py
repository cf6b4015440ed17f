"""The package's exceptions and warnings, and helpers that format their messages."""

import difflib
import errno
import sys
from collections.abc import Iterable, Set


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with 2."""


class PrivilegedObservationError(InputError):
    """An observation that official scenarios hide from focal agents was used without the opt-in."""


class RunError(RuntimeError):
    """A failure with a known cause, such as a download or a worker. The command exits with 1."""


class TrainingWarning(UserWarning):
    """Training continues, but shows signs of failure, such as no reward or collapsed entropy."""


def describe_os_error(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{cause}.{' The disk or your quota is full; free some space.' * is_full}"


def is_bad_input(error: Exception) -> bool:
    """Returns whether `error` is an `InputError`, an `EncoderError` or a `ScenarioError`.

    `encoders` and `scenarios` are slow to import, so they are only checked if already loaded.
    """
    kinds = [("encoders", "EncoderError"), ("scenarios", "ScenarioError")]
    loaded = [getattr(sys.modules.get(package), name, InputError) for package, name in kinds]
    return isinstance(error, (InputError, *loaded))


def unknown_name(kind: str, name: str, valid: Iterable[str], hint: str = "") -> InputError:
    """Builds a one-line error that suggests the valid name nearest to `name`, the first if tied."""
    options = sorted(valid) if isinstance(valid, Set) else list(valid)
    typed = name.lower()
    likeness = {o: difflib.SequenceMatcher(None, o.lower(), typed).ratio() for o in options}
    ranked = sorted(options, key=lambda option: -likeness[option])
    nearest = (
        [option for option in ranked if likeness[option] >= 0.85]
        or [option for option in sorted(options) if typed and option.lower().startswith(typed)]
        or [option for option in ranked if likeness[option] >= 0.5]
    )
    offer = f"; did you mean {nearest[0]!r}?" if nearest else "."
    return InputError(f"unknown {kind} {name!r}{offer} {hint}".rstrip())
