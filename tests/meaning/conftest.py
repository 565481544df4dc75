"""The extra and its models lie in .venv-ocr, where no other test sees them."""

import os
import sys
from pathlib import Path

import pytest

from postroom.meaning import worker
from tests.support.environment import EXTRAS

_MODELS = Path(__file__).parents[2] / ".venv-ocr/models/meaning"


@pytest.fixture
def extra(monkeypatch):
    """Installs the extra, for this process and for commands."""
    found = list(EXTRAS.glob("lib/*/site-packages/sentencepiece"))
    assert found, "scripts/test installs the extra"
    monkeypatch.setattr(sys, "path", [*sys.path, str(found[0].parent)])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    # Other tests keep the cores busy.
    monkeypatch.setattr(worker, "_SECONDS", dict.fromkeys(worker._SECONDS, (120, 5)))
    monkeypatch.setattr(worker, "_NICENESS", 0)


@pytest.fixture
def models(extra, monkeypatch):
    """The real models, which all tests share. Never change them."""
    assert _MODELS.is_dir(), "scripts/test fetches the models"
    monkeypatch.setenv("POSTROOM_MODELS", str(_MODELS.parent))
    return _MODELS


@pytest.fixture
def own_models(models, monkeypatch):
    """Links to the real models, in the usual place. A test may replace or delete them."""
    monkeypatch.delenv("POSTROOM_MODELS")
    folder = Path(os.environ["POSTROOM_HOME"], "state", "models", "meaning")
    folder.mkdir(parents=True)
    folder.parents[1].chmod(0o700)
    for file in models.iterdir():
        (folder / file.name).symlink_to(file.resolve())
    return folder
