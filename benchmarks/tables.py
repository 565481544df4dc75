"""Results as Markdown."""

from collections.abc import Sequence
from pathlib import Path

PERFORMANCE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def markdown_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names and the others figures."""
    widths = [max(4, *map(len, column)) for column in zip(heads, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        figures = map(str.rjust, cells[1:], widths[1:])
        return "| " + " | ".join([cells[0].ljust(widths[0]), *figures]) + " |"

    return "\n".join(map(line, [heads, rule, *rows]))


def write_section(name: str, text: str, page: Path = PERFORMANCE) -> None:
    """Replace what stands between <!-- name --> and <!-- /name -->."""
    before, start, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- /{name} -->")
    if not end:
        raise ValueError(f"{page} has no section marked {name}.")
    page.write_text(f"{before}{start}\n{text}\n\n{end}{after}", encoding="utf-8")
