"""odt, odp and odg."""

from xml.etree.ElementTree import Element
from zipfile import ZipFile

from postroom.extract.archive import table_row, xml
from postroom.extract.document import Document, damaged

_SIGNS = {"tab": "\t", "line-break": "\n", "s": " "}
_SKIPPED = frozenset(
    {"tracked-changes", "binary-data", "desc", "page-number", "note-citation", "forms"}
)
_ASIDES = ("note", "annotation")


def read_opendocument(archive: ZipFile, true_type: str) -> Document:
    content, styles = xml(archive, "content.xml"), xml(archive, "styles.xml")
    body = content.find("body")
    if body is None:
        raise damaged()
    reader = _Reader([*styles.iter("style"), *content.iter("style")])
    texts = [reader.text(body).strip()]
    for extra in ("header", "footer"):
        margins = styles.iterfind("master-styles/master-page/*")
        found = (reader.text(each).strip() for each in margins if each.tag.startswith(extra))
        texts += [f"[{extra}]\n{text}" for text in dict.fromkeys(found) if text]
    return Document("\n\n".join(filter(None, texts)), true_type, reader.hidden_chars)


class _Reader:
    def __init__(self, styles: list[Element]) -> None:
        self._styles = {style.get("name", ""): style for style in styles}
        self._slides = 0
        self.hidden_chars = 0

    def text(self, element: Element, in_paragraph: bool = False) -> str:
        tag = element.tag
        if tag in _SKIPPED or tag in _SIGNS:
            return _SIGNS.get(tag, "")
        if tag == "table-row":
            text = table_row(map(self.text, element))
        elif tag in ("p", "h") or (in_paragraph and tag not in (*_ASIDES, "frame")):
            inner = (self.text(child, True) + (child.tail or "") for child in element)
            text = (element.text or "") + "".join(inner)
        else:
            text = "".join(map(self.text, element))
        self._slides += tag == "page"
        if self._is_hidden(element):
            self.hidden_chars += len(text)
            return ""
        if tag == "page":
            return f"[slide {self._slides}]\n{text}\n"
        if tag == "notes" and text.strip():
            return f"[notes]\n{text}"
        if tag in _ASIDES:
            return f" [{tag}: {text.strip()}]"
        return text + "\n" if tag in ("p", "h") else text

    def _is_hidden(self, element: Element) -> bool:
        if element.get("display") == "none" or element.get("is-hidden") == "true":
            return True
        if element.tag == "p" and element.find("hidden-paragraph[@is-hidden='true']") is not None:
            return True
        name, seen = element.get("style-name"), set()
        while name in self._styles and name not in seen:
            seen.add(name)
            for properties in self._styles[name]:
                if shown := properties.get("display") or properties.get("visibility"):
                    return shown in ("none", "hidden")
            name = self._styles[name].get("parent-style-name")
        return False
