"""The folder that holds the sample mailbox and its configuration."""

import shutil
from datetime import datetime
from pathlib import Path

from postroom.demo.mailbox import OWNER, create_mailbox
from postroom.system.files import make_private_folder

_CONFIG = f"""\
[accounts.demo]
email = "{OWNER}"
path = "mail"
display_name = "Ada Lindqvist"
sent_only = true  # approved mail goes to the Sent folder and nowhere else
"""


def prepare(folder: Path, *, reset: bool = False) -> Path:
    """Make the sample if it is not there, and return its configuration file."""
    config_file = folder / "config.toml"
    if reset or not config_file.exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_private_folder(folder)
        create_mailbox(folder / "mail", datetime.now().astimezone())
        config_file.write_text(_CONFIG, encoding="utf-8")
    return config_file
