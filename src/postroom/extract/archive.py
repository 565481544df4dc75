"""Zip files, and the XML inside the documents that are zips."""

import posixpath
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile, ZipInfo

from postroom.extract.document import Document, hugely_compressed, locked
from postroom.extract.limits import MOST_LISTED, UNPACKED_BYTES
from postroom.mime.charsets import decode

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_MOST_RATIO = 300


def list_zip(archive: ZipFile) -> Document:
    files = [info for info in archive.infolist() if not info.is_dir()]
    lines = [
        f"{_name(info)} ({info.file_size} bytes{', locked' if info.flag_bits & _ENCRYPTED else ''})"
        for info in files[:MOST_LISTED]
    ]
    gaps = [f"only {MOST_LISTED} of {len(files)} files are listed"] if files[MOST_LISTED:] else []
    if _is_bomb(files):
        gaps.append("the zip is so highly compressed that it may be unsafe to unpack")
    return Document("\n".join(lines), "application/zip", gaps=tuple(gaps))


def require_safe(archive: ZipFile) -> None:
    """Declared sizes can be trusted: `zipfile` reads no further."""
    read = [i for i in archive.infolist() if i.filename.endswith((".xml", ".rels", ".bin"))]
    if any(info.flag_bits & _ENCRYPTED for info in read):
        raise locked()
    if _is_bomb(read) or sum(info.file_size for info in read) > UNPACKED_BYTES:
        raise hugely_compressed()


def xml(archive: ZipFile, path: str) -> Element:
    """Without namespaces, which differ between versions of a format. Empty if it is absent."""
    if path not in archive.NameToInfo:
        return Element("absent")
    root = fromstring(archive.read(path))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:
            # A slide has both `id` and `r:id`; the qualified one wins.
            ordered = sorted(element.items(), key=lambda pair: "}" in pair[0])
            element.attrib = {key.rpartition("}")[2]: value for key, value in ordered}
    return root


def related(archive: ZipFile, path: str) -> Iterator[tuple[str, str, str]]:
    """The (id, kind, path) of what a part of an Office file refers to."""
    folder, name = posixpath.split(path)
    for link in xml(archive, posixpath.join(folder, "_rels", name + ".rels")):
        target = posixpath.normpath(posixpath.join(folder, link.get("Target", "")))
        yield link.get("Id", ""), link.get("Type", "").rpartition("/")[2], target.lstrip("/")


def table_row(cells: Iterable[str]) -> str:
    return " | ".join(" ".join(cell.split()) for cell in cells).rstrip(" |") + "\n"


def _is_bomb(files: list[ZipInfo]) -> bool:
    unpacked = sum(info.file_size for info in files)
    return unpacked > max(UNPACKED_BYTES // 8, _MOST_RATIO * sum(i.compress_size for i in files))


def _name(info: ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_NAME:
        written = name.encode("cp437", "replace")
        # Many programs write UTF-8 without saying so.
        name = decode(written) if written.decode(errors="ignore").encode() == written else name
    return " ".join(name.split())
