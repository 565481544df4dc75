"""Results as Markdown."""

from collections.abc import Sequence


def markdown_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names and the others figures."""
    widths = [max(4, *map(len, column)) for column in zip(heads, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        figures = map(str.rjust, cells[1:], widths[1:])
        return "| " + " | ".join([cells[0].ljust(widths[0]), *figures]) + " |"

    return "\n".join(map(line, [heads, rule, *rows]))
