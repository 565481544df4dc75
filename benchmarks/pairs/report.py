"""The pairs' figures as a table and as a chart."""

from collections.abc import Sequence
from html import escape
from math import ceil, floor, log10
from typing import NamedTuple

from benchmarks.pairs.bench import Figures
from benchmarks.pairs.rows import Row
from benchmarks.tables import markdown_table

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 840, 330, 700, 66, 26
_MET, _MISSED = "#2b7bba", "#d9822b"


class Result(NamedTuple):
    row: Row
    figures: Figures

    @property
    def gain(self) -> float:
        return self.figures.theirs / self.figures.ours

    @property
    def met(self) -> bool:
        return self.gain >= self.row.least_gain


def table(results: Sequence[Result], unmeasured: Sequence[Row]) -> str:
    heads = ["Work", "Against", "Messages", "Ours", "Theirs", "Ratio", "Target", "Met"]
    blanks = [[r.work, r.against, "", "", "", "", _target(r), "not measured"] for r in unmeasured]
    return markdown_table(heads, [*map(_cells, results), *blanks])


def _cells(result: Result) -> list[str]:
    row, figures = result
    ratio = f"{result.gain:.3g}× less" if result.gain >= 1 else f"{1 / result.gain:.3g}× more"
    return [
        row.work,
        row.against,
        f"{figures.messages:,}",
        _amount(figures.ours, row),
        _amount(figures.theirs, row),
        f"{1 / result.gain:.3g} of theirs" if 0 < row.at_most < 1 else ratio,
        _target(row),
        "yes" if result.met else "**no**",
    ]


def _target(row: Row) -> str:
    if row.at_most:
        return f"at most {row.at_most:g}{'× more' * (row.at_most > 1)}"
    return "less" if row.times_less == 1 else f"{row.times_less:g}× less"


def _amount(value: float, row: Row) -> str:
    if row.in_bytes:
        return f"{value / 1e6:.1f} MB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.1f} ms"


def chart(results: Sequence[Result]) -> str:
    """An SVG with a bar for each row, from parity to its ratio, on a logarithmic axis."""
    ratios = [0.5, 2, *(r.gain for r in results), *(r.row.least_gain for r in results)]
    low, high = floor(log10(min(ratios))), ceil(log10(max(ratios)))
    bottom = _TOP + _STEP * len(results)

    def x(ratio: float) -> float:
        return round(_LEFT + (log10(ratio) - low) / (high - low) * (_RIGHT - _LEFT), 1)

    shapes = [
        _text(16, 26, "Their cost divided by postroom's", 'font-size="16" font-weight="bold"'),
        _text(16, 46, "Further right is better. The black mark is the target.", 'fill="#555"'),
    ]
    for power in range(low, high + 1):
        at, shade = x(10**power), "#ddd" if power else "#777"
        shapes.append(f'<path d="M{at} {_TOP - 4}V{bottom}" stroke="{shade}"/>')
        shapes.append(_text(at, bottom + 18, f"{10**power:g}×", 'text-anchor="middle"'))
    for number, result in enumerate(results):
        top, row = _TOP + _STEP * number, result.row
        colour = _MET if result.met else _MISSED
        shapes += [
            _text(16, top + 16, f"{row.work} / {row.against}"),
            f'<path d="M{x(1)} {top + 11}H{x(result.gain)}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{x(row.least_gain)} {top + 1}v20" stroke="#000" stroke-width="2"/>',
            _text(_RIGHT + 14, top + 16, f"{result.gain:.3g}×{', missed' * (not result.met)}"),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 32}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 32}" font-family="Arial, sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'
