"""A table of figures as text, Markdown and LaTeX, and rows as CSV. Users' words stay text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"} | {sign: "\\" + sign for sign in "&%$#_{}"}


@dataclass
class Table:
    caption: str
    columns: list[tuple[str, str]]  # the title of each one's group, which may be empty, and its own
    rows: list[list[str]]  # a name, and an entry for each column; a name that starts with a space is indented
    notes: list[str]

    @property
    def _header(self) -> list[str]:
        return ["", *(f"{group} {title}".strip() for group, title in self.columns)]

    def text(self) -> str:
        grid = [self._header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths, strict=True)]).rstrip()
            for name, *rest in grid
        ]
        return "\n".join([self.caption, "", *lines, "", *self.notes]).rstrip()

    def markdown(self) -> str:
        def escape(words: str) -> str:
            indent = "&emsp;" * words.startswith(" ")
            return indent + re.sub(r"([\\`*_<>\[\]|&$#~!])", r"\\\1", " ".join(words.split()))

        header, *body = (list(map(escape, row)) for row in [self._header, *self.rows])
        rule = ["---", *["---:"] * len(self.columns)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])
        return "\n\n".join([escape(self.caption), table, *map(escape, self.notes)]) + "\n"

    def latex(self) -> str:
        def escape(words: str) -> str:
            indent = r"\quad " * words.startswith(" ")
            return indent + "".join(_LATEX.get(sign, sign) for sign in " ".join(words.split()))

        def line(entries: Iterable[str]) -> str:
            return " & ".join(entries) + r" \\"

        groups = [group for group, _ in self.columns]
        spans = [rf"\multicolumn{{{len(list(run))}}}{{c}}{{{escape(name)}}}" for name, run in groupby(groups)]
        lines = [
            r"\begin{table*}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * len(groups)}}}",
            r"\hline",
            *[line(["", *spans])] * any(groups),
            line(["", *(escape(title) for _, title in self.columns)]),
            r"\hline",
            *(line(map(escape, row)) for row in self.rows),
            r"\hline",
            r"\end{tabular}",
            rf"\caption{{{escape(' '.join([self.caption, *self.notes]))}}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def comma_separated(rows: Iterable[Sequence[Any]]) -> str:
    def inert(value: Any) -> Any:  # a spreadsheet would run it as a formula
        return re.sub(r"^(?=\s*[=+@-])", "'", value) if isinstance(value, str) else value

    csv.writer(buffer := io.StringIO()).writerows(map(inert, row) for row in rows)
    return buffer.getvalue()
