"""A scripted, read-only IMAP server that shows all of its Inbox only after ENABLE UIDONLY."""

import re
import socketserver
import threading

LIMIT = 3  # its MESSAGELIMIT


class Yahoo(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, messages, *, has_uidonly=True, tells_where=True):
        super().__init__(("127.0.0.1", 0), _Session)
        self.messages = {2 * n + 1: raw for n, raw in enumerate(messages)}
        self.has_uidonly, self.tells_where = has_uidonly, tells_where
        self.config = (
            '[accounts.y]\nemail = "ada@example.org"\npassword = "secret"\n'
            f'imap = {{ host = "127.0.0.1", port = {self.server_address[1]}, security = "none" }}\n'
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    uids_only = False

    def handle(self):
        self.say("* OK ready")
        for line in self.rfile:
            tag, command = line.decode().strip().split(" ", 1)
            if command == "LOGOUT":
                return
            self.say(f"{tag} OK {self.answer(command) or ''}done")

    def say(self, line):
        self.wfile.write(line.encode() + b"\r\n")

    def answer(self, command):
        shown = sorted(self.server.messages)[0 if self.uids_only else -LIMIT :]
        if command == "CAPABILITY":
            more = " ENABLE UIDONLY" * self.server.has_uidonly
            self.say(f"* CAPABILITY IMAP4rev1 XYMHIGHESTMODSEQ MESSAGELIMIT={LIMIT}{more}")
        elif command == "ENABLE UIDONLY":
            self.uids_only = True
            self.say("* ENABLED UIDONLY")
        elif command.startswith("LIST"):
            self.say('* LIST () "/" Inbox')
        elif command.startswith("EXAMINE"):
            self.say(f"* {len(shown)} EXISTS\r\n* OK [UIDVALIDITY 1] .\r\n* OK [UIDNEXT 99] .")
        elif command.startswith("UID "):
            return self.by_uid(command, shown)
        return None

    def by_uid(self, command, shown):
        named = re.search(r"(?:FETCH|SEARCH UID) (\S+)", command)
        runs = (named[1] if named else "1:*").replace("*", "99").split(",")
        ends = [[*map(int, run.split(":"))] for run in runs]
        wanted = [uid for uid in shown if any(min(e) <= uid <= max(e) for e in ends)]
        done = wanted[-LIMIT:]
        if "SEARCH" in command:
            self.say(" ".join(["* SEARCH", *map(str, done)]))
        for uid in done if "FETCH" in command else ():
            raw = self.server.messages[uid].decode()
            items = f'FLAGS () RFC822.SIZE {len(raw)} INTERNALDATE "01-Jan-2026 00:00:00 +0000"'
            items += f" BODY[] {{{len(raw)}}}\r\n{raw}" if "BODY.PEEK[]" in command else ""
            place = shown.index(uid) + 1
            start = f"{uid} UIDFETCH (" if self.uids_only else f"{place} FETCH (UID {uid} "
            self.say(f"* {start}{items})")
        if done == wanted:
            return None
        return f"[MESSAGELIMIT {LIMIT}{f' {done[0]}' * self.server.tells_where}] "
