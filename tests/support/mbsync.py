"""The real mbsync, mirroring a Dovecot user into a folder."""

import subprocess

from tests.support.environment import program


class Mbsync:
    """Writes `root`/mbsyncrc, whose one channel, `name`, mirrors everything to `root`/mail.

    `store` and `channel` replace those sections' options, `remote` adds to the IMAP store's,
    `options` are global, and `more` is further sections. "{mail}" in them is `root`/mail.
    """

    def __init__(
        self,
        mailbox,
        root,
        name="work",
        *,
        store="Path {mail}/\nInbox {mail}/INBOX\nSubFolders Verbatim",
        channel="Far :remote:\nNear :local:\nPatterns *\nSyncState *",
        remote="",
        options="",
        more="",
    ):
        self.config = root / "mbsyncrc"
        self.mail = root / "mail"
        self.mail.mkdir(parents=True, exist_ok=True)
        sections = [
            f"Create Both\nExpunge Both\nCopyArrivalDate yes\nFSync no\n{options}",
            f"IMAPAccount server\nHost 127.0.0.1\nPort {mailbox.server.port}\n"
            f'User {mailbox.user}\nPass "{mailbox.password}"\nSSLType None\nAuthMechs LOGIN',
            f"IMAPStore remote\nAccount server\n{remote}",
            f"MaildirStore local\n{store}",
            f"Channel {name}\n{channel}",
            more,
        ]
        self.config.write_text("\n\n".join(sections).replace("{mail}", str(self.mail)) + "\n")

    def run(self, *options):
        command = [program("mbsync"), "-c", self.config, *options, "-a"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
