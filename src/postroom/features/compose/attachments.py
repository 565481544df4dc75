"""The files that a call attaches: from other mail, given in the call, or from disk.

A file on disk is read only from the folders that the owner listed.
"""

import binascii
import mimetypes
import os
import re
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.config.policy import check_attachment_size, setting_name
from postroom.features.compose.originals import Originals
from postroom.formats.compose.drafts import file_of
from postroom.formats.compose.headers import single_line
from postroom.formats.compose.message import MEDIA_TYPE, OutgoingFile, is_message_id
from postroom.formats.compose.replies import as_file
from postroom.model.errors import (
    OWNER_ONLY,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    PermissionDenied,
    PostroomError,
    with_message,
)
from postroom.model.wording import counted

_KEY_NAME = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|secring\..*|key[34]\.db|logins\.json|wallet\.dat"
    r"|credentials(?:\.json)?|.*\.(?:pem|p8|p12|pfx|ppk|jks|keystore|kdbx?|keychain(?:-db)?|env)",
    re.IGNORECASE,
)
_KEY_CONTENT = re.compile(
    rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-1[A-Z0-9]{20}"
)
# In DER, a private key or a PKCS #12 store is a sequence that starts with a small version number.
_BINARY_KEY = re.compile(rb"\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01[\0\1\3][\x02\x04\x30]", re.S)
_OWNER = "Only the owner can attach it, in their mail program."
_LONGEST_NAME = 255
_UNKNOWN_TYPE = "application/octet-stream"


def read_file(given: str, roots: Sequence[Path], private: Sequence[Path], most: int) -> bytes:
    """Read at most `most` + 1 bytes. A relative path is looked for in each of `roots`.

    Raises:
        PermissionDenied: for a path outside `roots`, whether or not it exists.
        NotFound, InvalidArgument
    """
    shown = repr(given[:300])
    if "\0" in given:
        raise InvalidArgument(f"{shown} is not a path.")
    root, path = _locate(given, [_resolved(root) for root in roots], shown)
    names = [*path.relative_to(root).parts, Path(given).name]
    if any(name.startswith(".") for name in names):
        raise PermissionDenied(f"{shown} is a dotfile, or lies in a dot-directory.", hint=_OWNER)
    if any(_lies_in(path, each) for each in private):
        raise PermissionDenied(f"{shown} is postroom's own, or part of a mailbox.", hint=_OWNER)
    is_key = any(_KEY_NAME.fullmatch(name) for name in (path.name, names[-1]))
    content = b"" if is_key else _read(root, path, most + 1, shown)
    # Keynote's presentations are also called .key, and are zip files.
    is_key |= path.suffix.lower() == ".key" and not content.startswith(b"PK\3\4")
    if is_key or _holds_key(content):
        raise PermissionDenied(f"{shown} looks like a key file.", hint=_OWNER)
    return content


def _resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _locate(given: str, roots: Sequence[Path], shown: str) -> tuple[Path, Path]:
    # On Windows, merely resolving \\host\share would contact that host.
    is_remote = os.name == "nt" and given.replace("/", "\\").startswith("\\\\")
    paths = [] if is_remote else [_resolved(root / os.path.expanduser(given)) for root in roots]
    inside = [(root, path) for path in paths for root in roots if path.is_relative_to(root)]
    if not inside:
        listed = ", ".join(map(str, roots))
        raise PermissionDenied(
            f"{shown} is outside attachment_dirs ({listed or 'none is set'}).",
            hint="Only the owner can move the file there, or change that setting.",
        )
    # The nearest root counts, since the owner may have listed a dot-directory.
    return max(inside, key=lambda found: (os.path.lexists(found[1]), len(found[0].parts)))


def _lies_in(path: Path, private: Path) -> bool:
    """Compare by identity too: a file system may ignore case, and a file may have two names."""
    if path.is_relative_to(_resolved(private)):
        return True
    return any(_is_same(each, private) for each in (path, *path.parents))


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _read(root: Path, path: Path, limit: int, shown: str) -> bytes:
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise InvalidArgument(f"{shown} is not a regular file.")
        with open(_open_below(root, path), "rb") as file:
            status = os.fstat(file.fileno())
            is_unmoved = _resolved(path) == path and os.path.samestat(status, path.stat())
            if not (stat.S_ISREG(status.st_mode) and is_unmoved):
                raise PermissionDenied(f"{shown} was replaced while it was being opened.")
            return file.read(limit)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file {shown}.") from None
    except OSError as fault:
        raise PermissionDenied(f"{shown} cannot be read: {fault.strerror}.") from None


def _open_below(root: Path, path: Path) -> int:
    """Open a step at a time without following links, in case one was made since the check."""
    if sys.platform == "win32":
        return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    for name in path.relative_to(root).parts:
        parent = descriptor
        try:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def _holds_key(content: bytes) -> bool:
    # Without its NULs, ASCII that was saved as UTF-16 reads the same.
    return bool(_BINARY_KEY.match(content) or _KEY_CONTENT.search(content.replace(b"\0", b"")))


def gather(
    room: Postroom, account: Account, originals: Originals, items: Sequence[str | dict[str, str]]
) -> tuple[OutgoingFile, ...]:
    """Read all the attachments, or raise an error that says which one failed."""
    check_count(account, len(items))
    files: list[OutgoingFile] = []
    for number, item in enumerate(items, start=1):
        try:
            files.append(_file(room, account, originals, item))
            check_attachment_size(account.settings, len(files[-1].content))
        except PostroomError as error:
            raise with_message(error, f"Attachment {number}: {error.message}") from error
        check_size(account, sum(len(each.content) for each in files))
    return tuple(files)


def check_count(account: Account, count: int) -> None:
    if count > (most := account.settings.max_attachments):
        setting = setting_name(account.settings, "max_attachments")
        amount = counted(count, "attachment")
        raise LimitExceeded(f"That is {amount}: {setting} = {most}.", hint=OWNER_ONLY)


def check_size(account: Account, size: int) -> None:
    hint = "Encoding makes attachments a third larger. Attach less."
    if (most := account.settings.max_message_bytes) and size > most:
        setting = setting_name(account.settings, "max_message_bytes")
        raise LimitExceeded(f"The mail would be over {most} bytes: {setting} = {most}.", hint=hint)
    if size > (most := account.settings.max_message_mb) << 20:
        setting = setting_name(account.settings, "max_message_mb")
        raise LimitExceeded(
            f"The mail would be larger than {most} MiB: {setting} = {most}.",
            hint=hint,
        )


def _file(
    room: Postroom, account: Account, originals: Originals, item: str | dict[str, str]
) -> OutgoingFile:
    given = {"path": item} if isinstance(item, str) else item
    given = {key: value for key, value in given.items() if value.strip()} or given
    sources = given.keys() & {"path", "id", "base64"}
    if len(sources) != 1 or ("part" in given and "id" not in given):
        raise InvalidArgument("Give exactly one of path, id (with part) and base64.")
    if "path" in given:
        most = account.settings.max_message_mb << 20
        content = read_file(given["path"], room.settings.attachment_dirs, room.private_paths, most)
        file = OutgoingFile(Path(given["path"]).name, "", content)
    elif "id" in given:
        file = _from_mail(originals, given["id"], given.get("part", "").strip())
    elif "name" in given:
        file = OutgoingFile("", "", _decoded(given["base64"]))
    else:
        raise InvalidArgument("base64 needs a name.")
    if cid := given.get("cid", "").strip().removeprefix("<").removesuffix(">"):
        if not is_message_id(cid):
            raise InvalidArgument(f"{cid[:80]!r} is not a cid: use ASCII without spaces.")
        file = file._replace(content_id=cid)
    return _labelled(file, given.get("name", file.name), given.get("type", file.type))


def _from_mail(originals: Originals, name: str, wanted: str) -> OutgoingFile:
    """`wanted` names a part as for read_attachment, so it may lie in a zip or an attached mail."""
    named = originals.find(name)
    if not wanted:
        return as_file(originals.raw(named)[0], named.message.subject)
    parts = originals.parts(named)
    member = parts.find(wanted)
    if member.part:
        return file_of(member.part)._replace(content_id="")
    inner = parts.open(member)
    params = (("charset", inner.charset),) if is_message_id(inner.charset) else ()
    return OutgoingFile(inner.name, inner.type, inner.data, params=params)


def _decoded(text: str) -> bytes:
    compact = "".join(text.split()).rstrip("=")
    try:
        return binascii.a2b_base64(compact + "=" * (-len(compact) % 4), strict_mode=True)
    except ValueError as fault:
        raise InvalidArgument(f"That is not base64: {fault}.") from None


def _labelled(file: OutgoingFile, name: str, media_type: str) -> OutgoingFile:
    name = single_line(name, "Its name").replace("\\", "/").rpartition("/")[2].strip()
    if len(name) > _LONGEST_NAME:
        raise InvalidArgument(f"Its name is longer than {_LONGEST_NAME} characters.")
    media_type = single_line(media_type, "Its type").partition(";")[0].strip().lower()
    if not media_type:
        guess, compression = mimetypes.guess_type("file" + Path(name).suffix)
        media_type = guess if guess and not compression else _UNKNOWN_TYPE
    if not MEDIA_TYPE.fullmatch(media_type):
        raise InvalidArgument(f"{media_type[:80]!r} is not a type such as application/pdf.")
    params = file.params
    if media_type.startswith("text/") and not params and _is_utf8(file.content):
        params = (("charset", "utf-8"),)
    return file._replace(name=name, type=media_type, params=params)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
