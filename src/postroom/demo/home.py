"""The folder that holds the sample mailbox, calendar and address book, and their configuration."""

import shutil
from datetime import datetime
from pathlib import Path

from postroom.demo.agenda import create_book, create_calendar
from postroom.demo.mailbox import OWNER, create_mailbox
from postroom.system.files import make_private_folder

_CONFIG = f"""\
allow_contact_changes = true

[accounts.demo]
email = "{OWNER}"
path = "mail"
display_name = "Ada Lindqvist"
simulate_sending = true  # approved mail goes to the Sent folder and nowhere else

[calendars.studio]
path = "studio.ics"

[address_books.people]
path = "people.vcf"
"""


def prepare(folder: Path, *, reset: bool = False) -> Path:
    """Make the sample if it is not there, and return its configuration file."""
    config_file = folder / "config.toml"
    if reset or not config_file.exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_private_folder(folder)
        now = datetime.now().astimezone()
        create_mailbox(folder / "mail", now)
        create_calendar(folder / "studio.ics", now)
        create_book(folder / "people.vcf")
        config_file.write_text(_CONFIG, encoding="utf-8")
    return config_file
