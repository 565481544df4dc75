"""What tests need from outside the repository."""

import os
import shutil
import socket
from pathlib import Path

import pytest

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples"

needs_samples = pytest.mark.skipif(not SAMPLES.parent.is_dir(), reason="../shared is absent")

# Read now, because each test starts with the POSTROOM_ variables cleared.
TEST_ALL = bool(os.environ.get("POSTROOM_TEST_ALL"))


def program(name):
    """The path of a real program. A missing one fails the test; it never skips it."""
    found = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if not found:
        pytest.fail(f"{name} is not installed; scripts/test installs it")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
