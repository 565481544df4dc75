"""Places where rules are kept and mail arrives, for the conformance suite."""

from tests.support.room import opened


class Site:
    """postroom's own rules, over one of `stores`."""

    can_forward = False
    # A query that the store cannot express, and the words by which the refusal names it.
    inexpressible = ("saved:nowhere", "nowhere")

    def __init__(self, store):
        self.store = store
        self.config = store.config

    def opened(self, settings=""):
        return opened(f"{self.config}\n{settings}")

    def make_folders(self, *names):
        for name in names:
            self.store.deliver(name, b"Subject: spent\r\n\r\nx\r\n")
            self.store.remove("spent", name)

    def put(self, folder, *messages):
        """As mail that is already there."""
        self.store.deliver(folder, *messages)

    def arrive(self, *messages):
        """As new mail, which meets the rules by the next sync_mail at the latest."""
        self.store.deliver("INBOX", *messages)

    def held(self, folder):
        """Flags by subject, at the source."""
        return {subject: flags for at, subject, flags in self.store.contents() if at == folder}
