"""Having Thunderbird fetch new mail now, which only the Experiment can ask for."""

import contextlib

from postroom.model.errors import ConnectionFailed
from postroom.sources.thunderbird.live.link import Link, NotConnected
from postroom.sources.thunderbird.prefs import MailAccount

_SECONDS = 20


def fetch_new_mail(experiment: Link, account: MailAccount) -> None:
    """Does nothing without the Experiment, or while Thunderbird is closed."""
    if account.type not in ("imap", "pop3") or not experiment.is_installed:
        return
    with contextlib.suppress(NotConnected):
        why = experiment.call("folders.check", _SECONDS + 10, account=account.key, seconds=_SECONDS)
        if why:
            raise ConnectionFailed(f"Thunderbird did not check every folder for new mail: {why}.")
