"""Run postroom beside other programs, and write the table and chart of docs/performance.md."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import WORK, compile_postroom
from benchmarks.pairs.bench import Bench, Figures
from benchmarks.pairs.report import Result, chart, table
from benchmarks.pairs.rows import PAIRS, Row
from benchmarks.tables import PERFORMANCE, write_section


def main() -> None:
    options = _options()
    kept = WORK / f"speed-at-scale-{options.scale:g}"
    kept.mkdir(parents=True, exist_ok=True)
    compile_postroom()
    with tempfile.TemporaryDirectory(dir=WORK, prefix="scratch-") as scratch:
        bench = Bench(Path(scratch), options.scale, options.rounds)
        failed = [name for name in options.pairs or PAIRS if not _measure(name, bench, kept)]
    results, unmeasured = _recall(kept)
    printed = table(results, unmeasured)
    print(printed)
    is_full = options.scale == 1
    picture = PERFORMANCE.with_suffix(".svg") if is_full else kept / "chart.svg"
    picture.write_text(chart(results), encoding="utf-8")
    if is_full:
        write_section("speed", f"{printed}\n\n![The table's ratios as bars]({picture.name})")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("pairs", nargs="*", metavar="PAIR", help=f"only these, of: {', '.join(PAIRS)}")
    add("--scale", type=float, default=1, help="a share of each size; leaves the docs alone")
    add("--rounds", type=int, metavar="N", help="instead of each pair's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.pairs if name not in PAIRS]:
        parser.error(f"no pair is named {unknown[0]}; there are {', '.join(PAIRS)}")
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def _measure(name: str, bench: Bench, kept: Path) -> bool:
    """A pair that fails loses its earlier figures, and does not stop the others."""
    start, file = time.monotonic(), kept / f"{name}.json"
    try:
        file.write_text(json.dumps(PAIRS[name].measure(bench)))
    except (Exception, SystemExit) as error:
        file.unlink(missing_ok=True)
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
        return False
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def _recall(kept: Path) -> tuple[list[Result], list[Row]]:
    results: list[Result] = []
    unmeasured: list[Row] = []
    for name, pair in PAIRS.items():
        if (file := kept / f"{name}.json").exists():
            results += map(Result, pair.rows, map(Figures._make, json.loads(file.read_text())))
        else:
            unmeasured += pair.rows
    return results, unmeasured


if __name__ == "__main__":
    main()
