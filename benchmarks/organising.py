"""Archive newsletters and undo it over MCP, on Dovecot; count calls, bytes and IMAP commands."""

import os
import sys
import tempfile

from benchmarks.tables import markdown_table
from tests.support.dovecot import Dovecot
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import Tools, served
from tests.support.stores import ImapStore

SIZES = (100, 400, 1000)
_OTHER_MAIL = 50


def main() -> None:
    with Dovecot() as server:
        rows = [_measure(ImapStore(server), size) for size in SIZES]
    print(markdown_table(["Messages", "Calls", "Bytes of results", "IMAP commands"], rows))


def _measure(store: ImapStore, size: int) -> list[str]:
    sender = "The Weekly Letterpress <news@example.net>"
    store.deliver("INBOX", *(mail(f"Issue {n}: type and ink", sender=sender) for n in range(size)))
    store.deliver("INBOX", *(mail() for _ in range(_OTHER_MAIL)))
    before = store.contents()
    results: list[str] = []
    with tempfile.TemporaryDirectory() as home, Proxy(store.mailbox.server.port) as proxy:
        os.environ["POSTROOM_HOME"] = home
        with served(store.mailbox.account_toml(port=proxy.port)) as session:
            session.sync_mail()
            proxy.forget()

            def counted(name: str, arguments: dict[str, object]) -> tuple[str, bool]:
                result = session.portal.call(session.client.call_tool, name, arguments)
                results.append(result.content[0].text)
                return results[-1], result.is_error

            tools = Tools(counted)
            plan = tools.update_mail(query="from:news@example.net", move_to="archive")
            tools.update_mail(plan=plan["plan"])
            archived = sum(folder == "Archive" for folder, *_ in store.contents())
            tools.undo()
            commands = len(proxy.commands)
    if archived != size or store.contents() != before:
        sys.exit(f"The server had {archived} of {size} archived, or was not restored.")
    byte_count = sum(len(result.encode()) for result in results)
    return [f"{figure:,}" for figure in (size, len(results), byte_count, commands)]


if __name__ == "__main__":
    main()
