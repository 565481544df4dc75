"""Starting quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def loading(owns_process: bool) -> Iterator[None]:
    """What imports make lives as long as the process, so looking for garbage in it is waste."""
    if not owns_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
