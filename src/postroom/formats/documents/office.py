"""Chooses the reader for a zip or a compound file, since many formats share these containers."""

import io
from zipfile import ZipFile

from postroom.formats.documents.archives import (
    OPENDOCUMENT,
    declared_type,
    list_zip,
    main_part,
    require_safe,
)
from postroom.formats.documents.compound_files import CompoundFile
from postroom.formats.documents.document import (
    Document,
    DocumentFile,
    FileReader,
    ReadOptions,
    damaged,
    locked,
)
from postroom.formats.documents.slides.odp import read_odp
from postroom.formats.documents.slides.ppt import is_ppt, read_ppt
from postroom.formats.documents.slides.pptx import read_pptx
from postroom.formats.documents.word.doc import read_doc
from postroom.formats.documents.word.docx import read_word
from postroom.formats.documents.word.odt import read_opendocument
from postroom.model.errors import Unsupported

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def read_zip(file: DocumentFile, options: ReadOptions, read: FileReader) -> Document:
    archive = ZipFile(io.BytesIO(file.data))
    if (true_type := declared_type(archive)).startswith(OPENDOCUMENT):
        require_safe(archive)
        manifest = "META-INF/manifest.xml"
        if manifest in archive.NameToInfo and b"encryption-data" in archive.read(manifest):
            raise locked()
        if "spreadsheet" in true_type:
            return _sheets(file, true_type, options)
        if "presentation" in true_type or "graphics" in true_type:
            return read_odp(archive, true_type, options)
        return read_opendocument(archive, true_type, options)
    main = main_part(archive)
    if main.startswith("word/"):
        return read_word(archive, main, options, read)
    if main.startswith("ppt/"):
        return read_pptx(archive, main, options)
    return _sheets(file, _XLSX, options) if main.startswith("xl/") else list_zip(archive, options)


def read_compound(file: DocumentFile, options: ReadOptions) -> Document:
    def has(stream: str) -> bool:
        return stream.encode("utf-16le") in file.data

    if file.data[1:2] == b"\xa5":
        raise Unsupported("it is from Word 1 or 2, whose format is not read")
    if has("WordDocument"):
        container = CompoundFile(file.data)
        # The stream may be an embedded object's, or a stub beside a docx with a password.
        if container.exists("WordDocument") and not container.exists("EncryptedPackage"):
            return read_doc(container, options)
    if has("EncryptedPackage"):
        raise locked()
    if is_ppt(file.data):
        return read_ppt(file.data, options)
    is_other = has("WordDocument") or has("PowerPoint Document") or has("__substg1.0_")
    if (has("Workbook\0") or has("Book\0")) and (not is_other or file.name[-4:].lower() == ".xls"):
        return _sheets(file, "application/vnd.ms-excel", options)
    raise damaged()


def _sheets(file: DocumentFile, true_type: str, options: ReadOptions) -> Document:
    from postroom.formats.documents.workbooks.text import read_sheets

    return read_sheets(file.data, true_type, options)
