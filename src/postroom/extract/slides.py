"""pptx."""

from xml.etree.ElementTree import Element
from zipfile import ZipFile

from postroom.extract.archive import related, table_row, xml
from postroom.extract.document import Document

_TYPE = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


def read_slides(archive: ZipFile, main: str) -> Document:
    paths = {link: path for link, _, path in related(archive, main)}
    order = [paths.get(slide.get("id", ""), "") for slide in xml(archive, main).iter("sldId")]
    if not any(order):
        found = (p for p in archive.namelist() if p.startswith("ppt/slides/slide"))
        order = sorted(found, key=lambda path: (len(path), path))
    texts: list[str] = []
    hidden: list[str] = []
    for number, path in enumerate(order, start=1):
        texts.append(f"[slide {number}]\n{_text(xml(archive, path), hidden)}")
        for _, kind, target in related(archive, path):
            if kind in ("notesSlide", "diagramData"):
                text = _text(xml(archive, target), hidden)
                texts[-1] += f"[notes]\n{text}" if text and kind == "notesSlide" else text
    return Document("\n".join(texts).strip(), _TYPE, sum(map(len, hidden)))


def _text(element: Element, hidden: list[str]) -> str:
    if element.tag == "t":
        return element.text or ""
    if element.tag == "br":
        return "\n"
    if element.tag == "Fallback" or element.get("type") == "slidenum":
        return ""
    if element.tag == "tr":
        return table_row(_text(cell, hidden) for cell in element.iterfind("tc"))
    text = "".join(_text(child, hidden) for child in element)
    shape = element.find("*/cNvPr")
    is_off = shape is not None and shape.get("hidden") in ("1", "true")
    if is_off or element.get("show") in ("0", "false"):
        hidden.append(text)
        return ""
    return text + "\n" if text and element.tag == "p" else text
