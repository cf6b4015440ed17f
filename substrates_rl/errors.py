"""Errors that users can fix, and the wording that they share."""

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
    """Training goes on, but is unlikely to give what you want."""


def describe_os_error(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{cause}.{' The disk or your quota is full; free some space.' * is_full}"


def is_bad_input(error: Exception) -> bool:
    """The other two packages are slow to import, and cannot have raised unless they are loaded."""
    kinds = [("encoders", "EncoderError"), ("scenarios", "ScenarioError")]
    loaded = [getattr(sys.modules.get(package), name, InputError) for package, name in kinds]
    return isinstance(error, (InputError, *loaded))


def unknown_name(kind: str, name: str, valid: Iterable[str], hint: str = "") -> InputError:
    """An error of one line that offers the valid name nearest to `name`; of equals, the first."""
    options = sorted(valid) if isinstance(valid, Set) else list(valid)
    typed = name.lower()
    likeness = {o: difflib.SequenceMatcher(None, o.lower(), typed).ratio() for o in options}
    ranked = sorted(options, key=lambda option: -likeness[option])
    nearest = (
        [option for option in ranked if likeness[option] >= 0.85]
        or [option for option in sorted(options) if typed and option.lower().startswith(typed)]
        or ranked
    )
    offer = f"; did you mean {nearest[0]!r}?" if nearest else "."
    return InputError(f"unknown {kind} {name!r}{offer} {hint}".rstrip())
