"""A progress bar, which appears only on a terminal and only if work takes a while."""

import sys
from typing import TYPE_CHECKING

from postroom.cli.terminal import safe

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class ProgressBar:
    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def update(self, done: int, total: int, what: str) -> None:
        if not sys.stderr.isatty():
            return
        progress = self._progress = self._progress or _start()
        if what not in self._tasks:
            for task in self._tasks.values():
                progress.update(task, visible=False)
            self._tasks[what] = progress.add_task(safe(what), total=None)
        progress.update(self._tasks[what], completed=done, total=total or None, visible=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    progress.start()
    return progress
