"""Saves databases, directories and IMAP mailboxes in a form that git keeps, and restores them."""

import gzip
import json
import sqlite3
from contextlib import closing


def save_json(value, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(json.dumps(value, indent=1).encode() + b"\n")


def save_database(database, copy):
    """Compressed, since it is mostly empty pages. Nothing may have it open."""
    assert not database.with_name(f"{database.name}-wal").exists()
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.with_name(f"{copy.name}.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))


def content_of(saved):
    return gzip.decompress(saved.read_bytes()) if saved.suffix == ".gz" else saved.read_bytes()


def restore_files(saved, root):
    for file in filter(lambda path: path.is_file(), saved.rglob("*")):
        copy = root / file.relative_to(saved).as_posix().removesuffix(".gz")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content_of(file))


def replace_in_database(database, replacements):
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        columns = db.execute(
            "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND c.type IN ('TEXT', 'BLOB')"
        )
        for table, column, kind in columns.fetchall():
            db.executemany(
                f'UPDATE {table} SET "{column}" = CAST(replace("{column}", ?1, ?2) AS {kind})'
                f' WHERE instr(CAST("{column}" AS TEXT), ?1)',
                replacements,
            )
        db.execute("VACUUM")


def read_tree(root, name):
    """For JSON, since git keeps no empty folder and Windows no colon in a name."""
    return {
        path.relative_to(root).as_posix(): path.read_text() if path.is_file() else None
        for path in sorted((root / name).rglob("*"))
    }


def write_tree(root, tree):
    for name, text in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if text is None else (root / name).write_text(text)


def read_imap(mailbox):
    folders = {}
    with mailbox.client() as client:
        for _, _, name in client.list_folders():
            status = client.select_folder(name, readonly=True)
            fetched = client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"])
            copies = [
                (uid, [f.decode() for f in item[b"FLAGS"] if f != b"\\Recent"], raw.decode())
                for uid, item in fetched.items()
                for raw in [item[b"BODY[]"]]
            ]
            numbers = {"validity": status[b"UIDVALIDITY"], "next_uid": status[b"UIDNEXT"]}
            folders[name] = numbers | {"copies": copies}
    return folders


def write_imap(mailbox, folders):
    """Into a new user's Maildir at Dovecot, since no command sets a UID."""
    for name, folder in folders.items():
        _write_imap_folder(mailbox.maildir / ("" if name == "INBOX" else f".{name}"), **folder)
    user = mailbox.maildir.parent
    for path in (user, *user.rglob("*")):
        mailbox.server.own(path)
    with mailbox.client() as client:
        for name, folder in folders.items():
            client.select_folder(name)
            for uid, flags, _ in folder["copies"]:
                client.set_flags([uid], flags)


def _write_imap_folder(directory, validity, next_uid, copies):
    for part in ("cur", "new", "tmp"):
        (directory / part).mkdir(parents=True)
    lines = [f"3 V{validity} N{next_uid}"]
    for uid, _, raw in copies:
        (directory / "cur" / f"{uid}.saved:2,").write_bytes(raw.encode())
        lines.append(f"{uid} :{uid}.saved")
    (directory / "dovecot-uidlist").write_text("\n".join(lines) + "\n")
