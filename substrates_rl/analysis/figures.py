"""Renders plots as PNG, PDF and SVG, and tables as LaTeX."""

import io
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

STYLE: Any = {
    "text.parse_math": False,  # Labels are the user's text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "substrates-rl",
}
PAPER_FORMATS = ("pdf", "svg")
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # Else `\\` may take them as options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
    "\r": " ",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi pi rho sigma tau phi omega"
_SYMBOLS = {
    **{unicodedata.lookup(f"greek small letter {name}"): f"$\\{name}$" for name in _GREEK.split()},
    **{"λ": r"$\lambda$", "×": r"$\times$", "±": r"$\pm$", "−": "$-$", "–": "--", "ß": r"\ss{}"},
}


@matplotlib.rc_context(STYLE)
def rendered(figure: Figure, kind: str = "png") -> bytes:
    contents = io.BytesIO()
    figure.savefig(contents, format=kind, dpi=130, metadata=_UNDATED.get(kind))
    return contents.getvalue()


def add_caption(figure: Figure, text: str) -> None:
    """Says in the plot itself what its bars are, since it may be shown without the page."""
    lines = textwrap.fill(text, int(17 * figure.get_figwidth()))
    figure.suptitle(lines, x=0.01, ha="left", fontsize=8, color="#5f6368")


def as_latex(rows: Sequence[Mapping[str, Any]]) -> str:
    """Formats rows as a `tabular` that needs only the booktabs package."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    sides = ["l" if any(isinstance(row.get(key), str) for row in rows) else "r" for key in columns]
    table: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    header, *body = (" & ".join(map(_latex_cell, cells)) + r" \\" for cells in table)
    lines = [rf"\begin{{tabular}}{{{''.join(sides)}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def as_number(value: float) -> str:
    """Rounds to about three significant digits, and keeps every digit before the point."""
    size = abs(value)
    digits = 0 if size >= 1000 else 1 if size >= 10 else 2 if size >= 0.1 or size < 5e-5 else 4
    return f"{value:z,.{digits}f}"


def _latex_cell(value: Any) -> str:
    if value is None:
        return "--"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return (f"{value:,}" if isinstance(value, int) else as_number(value)).replace("-", "$-$")
    return "".join(map(_latex_character, str(value)))


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so those are written by number."""
    if character in _LATEX or (character.isascii() and character.isprintable()):
        return _LATEX.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_accented = base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS
    if is_accented:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    if name := _SYMBOLS.get(character):
        return name
    return f"U+{ord(character):04X}"
