"""docx."""

from xml.etree.ElementTree import Element
from zipfile import ZipFile

from postroom.extract.archive import related, table_row, xml
from postroom.extract.document import Document

_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, tracked deletions, and the second copy of a text box.
_SKIPPED = frozenset({"pPr", "rPr", "del", "moveFrom", "Fallback"})
_OFF = ("0", "false", "off")
_EXTRAS = ("header", "footer", "footnotes", "endnotes", "comments")


def read_word(archive: ZipFile, main: str) -> Document:
    links = list(related(archive, main))
    styles = next((path for _, kind, path in links if kind == "styles"), "word/styles.xml")
    body = xml(archive, main)
    reader = _Reader(xml(archive, styles))
    on_white = body.find("background") is None
    texts = [reader.text(body, on_white=on_white).strip()]
    for extra in _EXTRAS:
        paths = {path for _, kind, path in links if kind == extra}
        paths |= {
            p for p in archive.namelist() if p.startswith(f"word/{extra}") and p[-4:] == ".xml"
        }
        found = (reader.text(xml(archive, path)).strip() for path in sorted(paths))
        texts += [f"[{extra}]\n{text}" for text in dict.fromkeys(found) if text]
    return Document("\n\n".join(filter(None, texts)), _TYPE, reader.hidden_chars)


class _Reader:
    def __init__(self, styles: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in styles.iter("style")}
        self.hidden_chars = 0

    def text(self, element: Element, style: str = "", on_white: bool = False) -> str:
        tag = element.tag
        if tag == "t":
            return element.text or ""
        if tag in _SKIPPED or tag in _SIGNS:
            return _SIGNS.get(tag, "")
        if tag in ("footnoteReference", "endnoteReference"):
            return f"[^{element.get('id')}]"
        if tag == "p":
            style = _value(element, "pPr/pStyle")
            on_white = on_white and not any(map(_is_shaded, [element, *self._lineage(style)]))
        elif tag in ("tc", "txbxContent"):
            on_white = False
        texts = [self.text(child, style, on_white) for child in element]
        if tag == "tr":
            return table_row(
                t for t, c in zip(texts, element, strict=True) if not c.tag.endswith(("Pr", "PrEx"))
            )
        text = "".join(texts)
        if tag == "r" and self._is_hidden(element, style, on_white):
            self.hidden_chars += len(text)
            return ""
        if tag == "p":
            is_item = text and element.find("pPr/numPr") is not None
            return f"- {text}\n" if is_item else f"{text}\n"
        if tag in ("footnote", "endnote") and text.strip():
            return f"[^{element.get('id')}] {text.lstrip()}"
        return text

    def _is_hidden(self, run: Element, paragraph_style: str, on_white: bool) -> bool:
        is_white = _value(run, "rPr/color").upper() == "FFFFFF"
        if on_white and is_white and not _is_shaded(run) and not _value(run, "rPr/highlight"):
            return True
        if _value(run, "rPr/sz") in ("1", "2"):  # in half points
            return True
        own_style = _value(run, "rPr/rStyle")
        for holder in (run, *self._lineage(own_style), *self._lineage(paragraph_style)):
            if (vanish := holder.find("rPr/vanish")) is not None:
                return vanish.get("val") not in _OFF
        return False

    def _lineage(self, name: str) -> list[Element]:
        styles: list[Element] = []
        while (style := self._styles.get(name)) is not None and style not in styles:
            styles.append(style)
            name = _value(style, "basedOn")
        return styles


def _value(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _is_shaded(element: Element) -> bool:
    shades = element.findall("pPr/shd") + element.findall("rPr/shd")
    return any(shade.get("fill", "").upper() not in ("", "AUTO", "FFFFFF") for shade in shades)
