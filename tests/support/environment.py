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
# The environment with the `ocr` and `meaning` extras.
EXTRAS = Path(os.environ.get("POSTROOM_TEST_EXTRAS") or Path(__file__).parents[2] / ".venv-ocr")


def program(name):
    """The path of a real program. A missing one fails the test; it never skips it."""
    found = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if not found:
        pytest.fail(f"{name} is not installed; scripts/test installs it")
    return found


_given_ports = set()


def free_port():
    """Never the same one twice, which the system may offer while it is not yet in use."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port
