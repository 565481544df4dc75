"""The checks of `postroom doctor`, in order: settings, files, accounts and stores."""

import json
import os
import re
import shlex
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from postroom.admin.meaning_models import check_models
from postroom.app.account import Account
from postroom.app.discovery import discovery_fix, find_accounts
from postroom.app.room import Postroom
from postroom.catalog.catalog import Catalog, get_status
from postroom.catalog.hidden_folders import hidden_names, near_misses
from postroom.catalog.view import View
from postroom.config.files import MAX_BYTES
from postroom.config.settings import AccountSettings, Places, StoreSettings, find_places
from postroom.formats.documents.ocr.worker import has_ocr
from postroom.model.errors import PostroomError
from postroom.model.folders import Role, comparable
from postroom.model.reader import NEVER_OPENED, NOT_OFFLINE
from postroom.sources.checks import Check, Finding, Outcome, run
from postroom.sources.interface import FoundMailbox
from postroom.sources.kinds import kinds_for
from postroom.sources.server_checks import check_sending
from postroom.sources.store_providers import store_sections
from postroom.state.database import open_state
from postroom.sync import coverage
from postroom.sync.folder_layout import FolderLayout
from postroom.system.database import Database
from postroom.system.installation import COPY_FOLDER, own_command

_VERIFYING_SECONDS = 10.0
_NEEDED_ROLES = (Role.SENT, Role.DRAFTS, Role.TRASH, Role.JUNK, Role.ARCHIVE)
# In the text, not the settings, so that a broken file is judged too.
_SECRET = re.compile(
    r"""(?:pass|password|secret|token)["']?\s*[=:]\s*(?!\s|["']\$\{\w+\}["']|""(?!")|''(?!'))"""
    r"""|url["']?\s*=\s*["'](?:webcal:|[^"'\n]*(?:\.ics|\?))"""  # a subscription's URL is one
    r"|^\s*Pass\s",  # mbsync
    re.IGNORECASE | re.MULTILINE,
)
# By a gap's words. The first that matches counts.
_GAP_FIXES = {
    "the file is damaged": "Restore the file, or have Outlook's scanpst.exe repair a copy.",
    "Outlook has downloaded only": "Open that mail in Outlook.",
    "Apple Mail has not downloaded": (
        "Open that mail in Mail, or set Download Attachments to All in its settings."
    ),
    **dict.fromkeys(
        ("not read, since", "read only in part, since"),
        "Mend, convert or replace that file, or move it out of the account's folder.",
    ),
    **dict.fromkeys(
        (NOT_OFFLINE, NEVER_OPENED), "Do that in Thunderbird, and let it fetch the mail."
    ),
}
_SECRET_NAME = re.compile("oauth|token|secret|password|pairing")
_READABLE = stat.S_IRGRP | stat.S_IROTH


def check_modes(
    places: Places, configs: Iterable[Path] = (), secrets: Iterable[Path] = ()
) -> Iterator[Finding]:
    """Whether other users can get at secrets or mail. `configs` may hold a secret; `secrets` do."""
    if sys.platform == "win32":
        yield Finding("skipped", "Windows has no file modes.")
        return
    private = {
        places.state_dir: "the journal and outgoing mail",
        places.cache_dir: "the text of your mail",
        **dict.fromkeys(filter(_holds_secret, [places.config_file, *configs]), "a secret"),
        **dict.fromkeys([*secrets, *_secret_files(places.state_dir)], "a secret"),
    }
    found = [
        _exposed(path, f"holds {what}, and its mode lets others read it")
        for path, what in private.items()
        if _mode(path) & (0o077 if path.is_dir() else _READABLE)
    ]
    if _mode(places.config_file) & stat.S_IWOTH and places.config_file.is_file():
        found.append(_exposed(places.config_file, "has a mode that lets anyone change it"))
    yield from found or [Finding("ok", "Secrets, state and cache are private.")]


def _exposed(path: Path, complaint: str) -> Finding:
    fix = f"Run: chmod {700 if path.is_dir() else 600} {shlex.quote(str(path))}"
    closed = next((up for up in path.resolve().parents if not _mode(up) & 0o011), None)
    if closed:
        return Finding("warning", f"{path} {complaint}. Only {closed} keeps them out.", fix)
    return Finding("failed", f"{path} {complaint}.", fix)


def _secret_files(state_dir: Path) -> Iterator[Path]:
    # A copy of postroom itself may lie there, with libraries that have such names.
    tops = [top for top in state_dir.glob("*") if top.stem != COPY_FOLDER]
    for path in sorted(each for top in tops for each in (top, *top.rglob("*"))):
        is_named = _SECRET_NAME.search(str(path.relative_to(state_dir)))
        if is_named and path.is_file() and path.suffix != ".lock":
            yield path


def _holds_secret(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES)
    except OSError:
        return False
    return bool(_SECRET.search(data.decode(json.detect_encoding(data), "replace")))


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except OSError:
        return 0


def check_state(database: Database) -> Iterator[Finding]:
    fix = "See that the disk has room."
    yield from run("postroom", Check("state", lambda: _sound(database), fix))


def _real_catalog(account: Account, cache_dir: Path) -> Catalog:
    """The catalog in the owner's cache. Under doctor, `account.catalog` is a scratch one."""
    return Catalog(
        cache_dir,
        account.source.key,
        headers_only=account.catalog.headers_only,
        with_attachments=account.catalog.with_attachments,
    )


def entries_in_use(account: Account, cache_dir: Path) -> set[str]:
    """The entries of its `hidden_folders` that match a synced folder."""
    with closing(_real_catalog(account, cache_dir)) as catalog:
        is_worth_reading = account.settings.hidden_folders and os.path.exists(catalog.database.path)
        return account.entries_in_use(catalog) if is_worth_reading else set()


def check_cache(account: Account, cache_dir: Path, sync_command: str) -> Iterator[Finding]:
    catalog = _real_catalog(account, cache_dir)
    rebuild = f"Stop postroom, delete {catalog.database.path}, and run: {sync_command}"
    with closing(catalog):
        yield from run(
            account.name,
            Check("catalog", lambda: _sound(catalog.database), rebuild),
            Check("sync", lambda: _coverage(account, catalog), f"Run: {sync_command}"),
        )


def _sound(database: Database) -> Iterator[Finding]:
    path = database.path
    folder = next(up for up in path.parents if os.path.exists(up))
    if not folder.is_dir():
        yield Finding("failed", f"{folder} is a file, not a folder.", "Move it away.")
    elif not all(os.access(p, os.R_OK | os.W_OK) for p in (folder, path) if os.path.exists(p)):
        fix = "Give it and its folder back to this user, with chown and chmod."
        yield Finding("failed", f"{path} cannot be written.", fix)
    elif not path.exists():
        yield Finding("ok", f"{path.name} will be made when it is needed.")
    elif database.verify(_VERIFYING_SECONDS):
        yield Finding("ok", f"{path.name} is sound.")
    else:
        yield Finding("ok", f"{path.name} showed no damage in {_VERIFYING_SECONDS:g} seconds.")


def _gap_fix(gap: str) -> str:
    return next((fix for words, fix in _GAP_FIXES.items() if words in f"{gap}."), "")


def _coverage(account: Account, catalog: Catalog) -> Iterator[Finding]:
    never = Finding("warning", "It has not been synced yet.")
    if not catalog.database.path.exists():
        yield never
        return
    with catalog.reading() as db:
        view, synced = View(db, account.settings.hidden_folders), get_status(db, "synced")
        if not (synced or view.scope.stored or get_status(db, "problem")):
            yield never
            return
        gaps = coverage.missing_mail(view, None, None, checking=False)
        records = coverage.missing_records(view)
        if not catalog.headers_only:
            stored = view.scope.stored.values()
            explained = {each.id for each in stored if each.progress.gap == NOT_OFFLINE}
            others = view.scope.names.keys() - explained
            gaps += coverage.missing_text(account.sync_context, view, others, False)
        gaps += coverage.missing_attachments(account.sync_context, view)
        if account.scheduler.vectors.is_enabled:
            gaps += coverage.missing_vectors(view)
        scans = coverage.missing_ocr(view) if catalog.with_attachments else []
    if scans and has_ocr():
        gaps += scans
    elif scans:
        yield Finding("ok", "Scans and photos are not searched without the extra postroom[ocr].")
    yield from (Finding("ok", f"{each}.") for each in records)
    yield from (Finding("warning", f"Incomplete: {gap}.", _gap_fix(gap)) for gap in gaps)
    if not gaps:
        when = time.strftime(" as of %Y-%m-%d %H:%M", time.localtime(synced)) if synced else ""
        yield Finding("ok", f"Complete{when}.")


def check_folders(
    account: Account, mailbox: FoundMailbox, elsewhere: frozenset[str]
) -> Iterator[Finding]:
    """`elsewhere` are the entries of `hidden_folders` that hide a folder of another account."""
    settings, listed = account.settings, mailbox.reader.folders()
    setting = f"accounts.{settings.name}.folders"
    names = {comparable(folder.name) for folder in listed}
    for role, name in settings.folders:
        if comparable(name) not in names:
            message = f"{setting}.{role} is {name!r}, and there is no such folder."
            yield Finding("failed", message, f"Create that folder, or correct {setting}.{role}.")
    layout = FolderLayout(listed, settings)
    yield from _hiding(settings, layout, elsewhere)
    roles = {folder.role for folder in layout.all_folders()}
    have = ", ".join(role.value for role in Role if role in roles) or "none"
    yield Finding("ok", f"Folders: {len(listed)}. Roles: {have}.")
    roles |= {Role(role) for role, _ in settings.folders}
    roles |= {Role.ARCHIVE} if Role.ALL in roles else set()
    missing = [role.value for role in _NEEDED_ROLES if role not in roles]
    needs_roles = account.source.mirror or not mailbox.why_read_only
    if missing and needs_roles and not settings.read_only:
        yield Finding(
            "warning",
            f"No folder is known as {', '.join(missing)}.",
            f'If there is one, name it in {setting}, as in {{ {missing[0]} = "Its name" }}.',
        )


def _hiding(
    settings: AccountSettings, layout: FolderLayout, elsewhere: frozenset[str]
) -> Iterator[Finding]:
    setting = f"accounts.{settings.name}.hidden_folders"
    misses = near_misses(settings.hidden_folders, tuple(layout.folders()), elsewhere)
    for entry in settings.hidden_folders:
        is_listed = bool(hidden_names((entry,), tuple(layout.all_folders())))
        if entry in misses:
            what = "only an excluded folder" if is_listed else "no folder"
            message = (
                f"{entry!r} in {setting} matches {what}, but resembles {misses[entry]!r}. "
                "Nothing of this account is shown meanwhile."
            )
            yield Finding("failed", message, "Correct that entry, or remove it.")
        elif not is_listed:
            message = f"{entry!r} in {setting} matches no folder, so it hides nothing."
            yield Finding("warning", message, "Correct it, unless that folder is yet to be made.")


def examine(
    config_file: Path | None, mail_paths: Sequence[Path] = (), account: str | None = None
) -> Iterator[Finding]:
    """Yield the findings as they are made.

    Raises:
        NotFound, Ambiguous: `account` names no one account.
    """
    places = find_places(config_file)
    with ExitStack() as stack:
        # With an empty cache every server is really asked, and the real cache stays as it is.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        rooms: list[Postroom] = []

        def load() -> Iterator[Finding]:
            apart = replace(places, cache_dir=Path(scratch))
            rooms.append(stack.enter_context(Postroom(config_file, mail_paths, places=apart)))
            yield from _config(rooms[0], account)

        fix = "Correct that, or run: postroom setup"
        blocked = yield from run("postroom", Check("config", load, fix))
        private = partial(_modes, rooms[0], places) if rooms else partial(check_modes, places)
        yield from run("postroom", Check("modes", private, "Check who owns the file."))
        yield from check_state(open_state(places.state_dir))
        yield from run("postroom", Check("meaning", partial(check_models, places.state_dir), ""))
        if not rooms:
            yield Finding("skipped", blocked, subject="postroom", check="accounts")
        elif not (account and _failures(rooms[0], account)):
            only = rooms[0].account(account) if account else None
            yield from _accounts(rooms[0], places, mail_paths, only)


def _failures(room: Postroom, account: str | None) -> dict[str, str]:
    return {
        name: cause
        for name, cause in room.failures.items()
        if not account or comparable(name) == comparable(account.strip())
    }


def _config(room: Postroom, account: str | None) -> Iterator[Finding]:
    path = room.places.config_file
    said = f"{path} is valid." if path.exists() else f"{path} does not exist."
    if not (room.accounts or room.failures or room.hidden_names or room.has_only_stores):
        yield Finding("failed", f"{said} No account is set up.", "Run: postroom setup")
        return
    names = ", ".join(each.name for each in room.accounts) or "none"
    yield Finding("ok", f"{said} Accounts: {names}.")
    for cause in room.skipped_settings:
        yield Finding("warning", f"{cause}.", "Correct that setting, or remove it.")
    for name, cause in _failures(room, account).items():
        fix = discovery_fix(name) or f"If its settings are wrong, correct accounts.{name}."
        yield Finding("warning" if name in room.likely_unused else "failed", f"{cause}.", fix)


def _modes(room: Postroom, places: Places) -> Iterator[Finding]:
    visible = (each.mailbox for each in room.context.accounts if not each.settings.hidden)
    configs = [path for mailbox in visible for path in mailbox.config_files]
    configs += [file for file, _ in room.settings.extra_files]
    return check_modes(places, configs, room.secret_files)


def _accounts(
    room: Postroom, places: Places, mail_paths: Sequence[Path], only: Account | None
) -> Iterator[Finding]:
    # Found anew, since opening ties a reader to the state file and to a mail program.
    found = find_accounts(room.settings, places.config_file, mail_paths).accounts
    mailboxes = {settings.name: mailbox for settings, mailbox in found}
    visible = [each for each in room.context.accounts if not each.settings.hidden]
    chosen = [each for each in visible if not only or each.settings.name == only.name]
    sync_command = own_command([*room.options, "sync"])
    refused: dict[str, str] = {}
    for account, each in zip([only] if only else room.accounts, chosen, strict=True):
        yield from check_cache(account, places.cache_dir, sync_command)
        mailbox = mailboxes.get(account.name, each.mailbox)
        blocked = yield from _reading(room, account, mailbox, places)
        # An IMAP server that is down says nothing about the password.
        refused[account.name] = why = blocked if blocked.startswith("It depends on login") else ""
        yield from check_sending(account.settings, account.source, account.email, why)
        for kind in kinds_for([each.settings]).values():
            yield from kind.check_account(each, blocked)
    for section in store_sections(room.settings, visible):
        owner = _account_of(room, section.settings)
        if not only or owner is only:
            borrows = section.settings.url and not section.settings.login
            why = refused.get(owner.name, "") if owner and borrows else ""
            yield from section.check(room.context, why)
    for kind in kinds_for([each.settings for each in chosen]).values():
        yield from kind.check(chosen, room.context)


def _reading(room: Postroom, account: Account, mailbox: FoundMailbox, places: Places) -> Outcome:
    others = (each for each in room.accounts if each is not account)
    elsewhere = frozenset(
        entry
        for other in (others if account.settings.hidden_folders else ())
        for entry in entries_in_use(other, places.cache_dir)
    )
    fix = f"Check that the folders of {account.name} exist and can be read."
    folders = Check("folders", partial(check_folders, account, mailbox, elsewhere), fix)
    mailbox.borrow_cache(places)
    with closing(mailbox.reader):
        return (yield from mailbox.check(account.settings, folders))


def _account_of(room: Postroom, section: StoreSettings) -> Account | None:
    try:
        return room.account(section.account) if section.account else None
    except PostroomError:
        return None
