"""From a file to its document. This runs in the worker."""

from postroom.extract.document import Document, File
from postroom.extract.kinds import Kind, kind_of
from postroom.mime.charsets import decode


def read(file: File, most_chars: int) -> Document:
    if kind_of(*file) is Kind.PDF:
        from postroom.extract.pdf import read_pdf

        return read_pdf(file.data, most_chars, marked=False)
    return Document(decode(file.data)[:most_chars] if kind_of(*file) is Kind.TEXT else "")


index = read


def draw(file: File, pages: list[int]) -> Document:
    from postroom.extract.pdf import draw_pdf

    return draw_pdf(file.data, pages)
