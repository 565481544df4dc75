"""Running a program and measuring what it costs."""

import compileall
import importlib.util
import os
import resource
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

WORK = Path(__file__).resolve().parent / ".work"
POSTROOM = (sys.executable, "-m", "postroom")

Command = Sequence[str | Path]


class Cost(NamedTuple):
    cpu: float  # user and system seconds, of the program and all its children
    wall: float


def run(command: Command, environment: Mapping[str, str] | None = None) -> str:
    """What the command prints. Ends the benchmark if it fails or leaves a process behind."""
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            process_group=0,
        )
    except FileNotFoundError:
        sys.exit(f"This benchmark needs {command[0]}, which is not installed.")
    try:
        printed, complaints = process.communicate()
    except KeyboardInterrupt:
        process.terminate()
        raise
    shown = " ".join(map(str, command))
    if process.returncode:
        sys.exit(f"{shown} failed with status {process.returncode}:\n{complaints[-2000:]}")
    if _has_members(process.pid):
        # The system adds a child's time to its parent's only if the parent waits for it.
        sys.exit(f"{shown} left a process behind, whose CPU time would go uncounted.")
    return printed


def _has_members(process_group: int) -> bool:
    try:
        os.killpg(process_group, 0)
    except ProcessLookupError:
        return False
    return True


def measure(command: Command, environment: Mapping[str, str] | None = None) -> Cost:
    cpu, wall = _children_cpu(), time.perf_counter()
    run(command, environment)
    return Cost(_children_cpu() - cpu, time.perf_counter() - wall)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(median(cost.cpu for cost in costs), median(cost.wall for cost in costs))


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def compile_postroom() -> None:
    """An install does this; a checkout may otherwise compile every module at each start."""
    spec = importlib.util.find_spec("postroom")
    if spec is None or spec.origin is None:
        sys.exit(f"postroom is not installed for {sys.executable}.")
    compileall.compile_dir(Path(spec.origin).parent, quiet=1)
