""".doc: the binary files of Word 6 to 2003. Sections and property codes are those of MS-DOC."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from postroom.formats.documents.compound_files import CompoundFile
from postroom.formats.documents.document import Document, ReadOptions, damaged
from postroom.formats.documents.numbering import FORMATS, numeral
from postroom.formats.documents.office_art import ArtType, OfficeRecord, picture_file, record_at
from postroom.formats.documents.pictures import Picture
from postroom.formats.documents.word.art_shapes import PICTURE_EDITS, Art
from postroom.formats.documents.word.doc_file import (
    DocFile,
    DocSpan,
    FibEntry,
    Properties,
    signed,
    unsigned,
)
from postroom.formats.documents.word.doc_styles import DocLists, DocStyles, cell_formats, shade
from postroom.formats.documents.word.flow_text import read_flow
from postroom.formats.documents.word.model import (
    SMALLEST_SIZE,
    Block,
    Box,
    Flow,
    Font,
    Note,
    NoteKind,
    Page,
    Paragraph,
    Place,
    Run,
    Shape,
    picture,
    place_on,
)
from postroom.formats.documents.word.story import TableStory, WordField, font_of, symbol_of
from postroom.formats.html.colours import WHITE

_PARAGRAPH_END = re.compile("[\r\x07\x0c]")
_CONTROL = re.compile("([\x00-\x08\x0c-\x1d])")
_SIGNS = str.maketrans({"\x0b": "\n", "\x1e": "-", "\x1f": None})
_NOTES: dict[NoteKind, tuple[FibEntry, FibEntry]] = {
    "footnotes": (FibEntry.FOOTNOTE_MARKS, FibEntry.FOOTNOTES),
    "endnotes": (FibEntry.ENDNOTE_MARKS, FibEntry.ENDNOTES),
    "comments": (FibEntry.COMMENT_MARKS, FibEntry.COMMENTS),
}
_FRAME = {0x8418, 0x8419, 0x261B}
_ALIGNED = {-4: "left", -8: "center", -12: "right", -16: "inside", -20: "outside"}
_AS_DEFAULT = 25  # the result of a form field that was never changed
_NAMES = PICTURE_EDITS | {
    0x080: "lTxid", 0x104: "pib", 0x180: "fillType", 0x181: "fillColor",
    0x182: "fillOpacity", 0x38F: "posh", 0x390: "posrelh", 0x391: "posv", 0x392: "posrelv",
}  # fmt: skip
# The property and bit of each flag. The bit 16 places higher says whether it is set at all.
_FLAGS = {"fFitShapeToText": (0xBF, 1), "fFilled": (0x1BF, 4), "fHidden": (0x3BF, 1)}
_WORD_ART = 0xC0
_DEEPEST = 20


class _Note(NamedTuple):
    kind: NoteKind
    is_numbered: bool
    start: int
    end: int


def read_doc(container: CompoundFile, options: ReadOptions) -> Document:
    def stream(name: str) -> bytes:
        return bytes(container.openstream(name).read()) if container.exists(name) else b""

    file = DocFile(stream("WordDocument"), (stream("0Table"), stream("1Table")), stream("Data"))
    if file.is_cut and not file.text:
        raise damaged()
    document = read_flow(_Reader(file).flow(), "application/msword", options)
    gaps = {
        "the file is cut short or damaged, so some text is missing": file.is_cut,
        "some formatting is damaged, so hidden or struck text may not be told": file.is_damaged,
    }
    return document._replace(gaps=tuple(gap for gap, applies in gaps.items() if applies))


class _Reader:
    def __init__(self, file: DocFile) -> None:
        self._file, self._styles, self._drawings = file, DocStyles(file), _Drawings(file)
        self._lists = DocLists(file, self._styles)
        self._sections = dict(self._read_sections()) or {file.body_length: {}}
        self._page = Page.of_sections(list(map(_page, self._sections.values())))
        self._notes = dict(self._read_notes())
        self._note_marks = sorted(self._notes)
        self._note_counts = dict.fromkeys(_NOTES, 0)
        self._boxes = {
            part: dict(enumerate(self._stories(part, 0 if file.is_old else 22)[:-1], 1))
            for part in (FibEntry.TEXT_BOXES, FibEntry.HEADER_TEXT_BOXES)
        }
        # A floating object has its field in a text box that only the box's own entry ties to it.
        self._box_numbers = {
            unsigned(entry, 14, 4): number
            for part in self._boxes
            for number, (_, _, entry) in enumerate(file.ranges(part, 22), 1)
            if not unsigned(entry, 8)
        }
        self._starts_page = False
        self._chars_left = 2 * len(file.text)  # stories that overlap must not multiply the work

    def flow(self) -> Flow:
        flow = Flow(self._story(0, self._file.body_length), self._page)
        background = self._drawings.background
        if background and background.fill != WHITE and "fillColor" in background.properties:
            flow.page = flow.page._replace(fill=None)  # only some views draw it
        for place, is_used, (start, end) in self._margins():
            blocks = self._story(start, end)
            if is_used:
                (flow.footers if place in (2, 3, 5) else flow.headers).append(blocks)
            else:
                flow.unused += blocks
        # Word 6 has drawings of another kind, so its text boxes come after the text.
        rest = flow.unused if self._drawings.anchored else flow.body
        for boxes in self._boxes.values():
            while boxes:
                box = self._story(*boxes.pop(next(iter(boxes))))
                rest.append(Shape(box, fill=None))
        return flow

    def _stories(self, part: FibEntry, size: int = 0) -> list[tuple[int, int]]:
        first = self._file.story_starts[part]
        return [(first + start, first + end) for start, end, _ in self._file.ranges(part, size)]

    def _read_sections(self) -> Iterator[tuple[int, Properties]]:
        main = self._file.main
        for _, end, entry in self._file.ranges(FibEntry.SECTIONS, 12):
            at = unsigned(entry, 2, 4)
            yield end, self._file.properties(main[at + 2 : at + 2 + unsigned(main, at)])

    def _read_notes(self) -> Iterator[tuple[int, _Note]]:
        for kind, (marks, texts) in _NOTES.items():
            size = 2 if kind != "comments" else 20 if self._file.is_old else 30
            pairs = zip(self._file.ranges(marks, size), self._stories(texts), strict=False)
            for (position, _, entry), story in pairs:
                yield position, _Note(kind, kind != "comments" and any(entry), *story)

    def _margins(self) -> Iterator[tuple[int, bool, tuple[int, int]]]:
        """Yield each header and footer, its place among a section's six, and whether it is used."""
        settings, is_old = self._file.part(FibEntry.SETTINGS), self._file.is_old
        # The rules above notes come first. Word 6 stores only the stories that have their bit set.
        rules = unsigned(settings, 1, 1).bit_count() if is_old else 6
        stories = iter(self._stories(FibEntry.HEADERS)[rules:])
        current: dict[int, tuple[int, int]] = {}
        found, used = {}, set()
        for section in self._sections.values():
            stored = unsigned(section.get(0x3014, b"")) if is_old else 63
            for place in (place for place in range(6) if stored >> place & 1):
                start, end = next(stories, (0, 0))
                if start < end:
                    current[place], found[start, end] = (start, end), place
            has_even, has_first = unsigned(settings) & 1, any(section.get(0x300A, b""))
            shown = (has_even, True, has_even, True, has_first, has_first)
            used |= {story for place, story in current.items() if shown[place]}
        return ((place, story in used, story) for story, place in found.items())

    def _story(self, start: int, end: int) -> list[Block]:
        text, story = self._file.text, TableStory()
        end = min(end, len(text), start + self._chars_left)
        self._chars_left -= max(end - start, 0)
        for mark in _PARAGRAPH_END.finditer(text, min(start, end), end):
            if mark[0] != "\x0c" or mark.end() in self._sections:  # or else it is a page break
                self._paragraph(story, start, mark.start(), mark[0])
                start = mark.end()
        if start < end:
            self._runs(story, start, end, self._file.paragraph(end - 1)[0])
        return story.finish()

    def _paragraph(self, story: TableStory, start: int, end: int, mark: str) -> None:
        style, own = self._file.paragraph(end)
        given = self._styles.paragraph(style) | own

        def value(code: int) -> int:
            return signed(given.get(code, b""))

        depth = value(0x6649) or int(bool(value(0x2416)) or mark == "\x07")
        story.enter(depth)
        if (mark == "\x07" and value(0x2417)) or value(0x244C):
            story.end_row(cell_formats(given, self._styles, is_old=self._file.is_old))
            return
        ends_cell = mark == "\x07" or bool(value(0x244B))
        span = next(self._file.spans(end, end + 1))
        is_deleted = self._styles.character(style, span.properties)[0].deleted
        starts_page, self._starts_page = self._starts_page or bool(value(0x2407)), mark == "\x0c"
        label = None if is_deleted else self._lists.label(given, style)
        self._runs(story, start, end, style)
        if (is_deleted or value(0x442C) & 7) and not ends_cell:
            return  # as after a dropped capital, the text runs on into the next paragraph
        shades = (each.get(code) for each in (own, given) for code in (0xC64D, 0x442D))
        paragraph = Paragraph(
            number=label,
            shading=shade(next(filter(None, shades), b"")),
            indent=value(0x845E if 0x845E in given else 0x840F) / 20,
            line_height=-value(0x6412) / 20 if value(0x6412) < 0 else math.inf,
            starts_page=starts_page,
            align={1: 0.5, 2: 1}.get(value(0x2461 if 0x2461 in given else 0x2403), 0),
        )
        is_framed = not depth and not _FRAME.isdisjoint(given)
        story.end_paragraph(paragraph, self._frame(given) if is_framed else None)
        if ends_cell:
            story.end_cell()

    def _frame(self, given: Properties) -> Shape:
        x, y, width, height = (signed(given.get(c, b"")) for c in (0x8418, 0x8419, 0x841A, 0x442B))
        origins = unsigned(given.get(0x261B, b"\x20"))
        across = ("text", "margin", "page", "text")[origins >> 6], _ALIGNED.get(x - 4, x / 20)
        down = ("margin", "page", "text", "text")[origins >> 4 & 3], _ALIGNED.get(y, y / 20)
        size = Place(0, 0, width / 20, (height & 0x7FFF) / 20, is_wrapped=True)
        is_flat = 0 < height / 20 < SMALLEST_SIZE  # the top bit makes it a least height
        return Shape(place=place_on(self._page, across, down, size), is_hidden=is_flat)

    def _runs(self, story: TableStory, start: int, end: int, style: int) -> None:
        for span in self._file.spans(start, end):
            character, font_number = self._styles.character(style, span.properties)
            font, at = font_of(character), span.start
            symbol = self._file.properties(span.properties).get(0x6A09)
            for text in filter(None, _CONTROL.split(self._file.text[span.start : span.end])):
                if _CONTROL.match(text):
                    self._control(story, text, span._replace(start=at), font)
                elif symbol and set(text) == {"("}:  # which stands in for the symbol
                    own = font._replace(family=self._styles.family(unsigned(symbol)))
                    story.add(Run(symbol_of(unsigned(symbol, 2)) * len(text), own))
                else:
                    decoded = self._file.decoded(text, span, font_number)
                    story.add(Run(decoded.translate(_SIGNS), font))
                marks = self._note_marks
                for mark in marks[bisect_left(marks, at) : bisect_left(marks, at + len(text))]:
                    self._note(story, mark, font, is_deleted=character.deleted)
                at += len(text)

    def _control(self, story: TableStory, sign: str, span: DocSpan, font: Font) -> None:
        if sign == "\x13":
            story.begin_field(font)
        elif sign == "\x14":
            story.begin_result()
        elif sign == "\x15":
            story.end_field()
        elif sign in "\x0c\x0e":
            self._starts_page |= sign == "\x0c"
            story.add(Run("\n", font))
        elif sign == "\x08":
            shape = self._shape(span.start)
            shape.is_hidden |= font.is_hidden
            story.add(shape)
        elif sign == "\x01":
            given = self._file.properties(span.properties)
            at = unsigned(given.get(0x6A03, b"\xff" * 4), 0, 4)
            data = self._file.data[at : at + min(unsigned(self._file.data, at, 4), 1 << 15)]
            if any(given.get(0x0806, b"")) and story.fields:
                _read_form(story.fields[-1], data[unsigned(data, 4) :])
            elif not any(given.get(0x080A, b"")):
                size = [unsigned(data, n) * unsigned(data, n + 4) / 20_000 for n in (28, 30)]
                story.add(Shape(picture(*size), None, is_hidden=font.is_hidden, height=size[1]))

    def _note(self, story: TableStory, position: int, font: Font, *, is_deleted: bool) -> None:
        note = self._notes.pop(position, None)
        if note is None:
            return
        mark = ""
        if note.kind == "comments":
            font = Font(is_hidden=is_deleted)  # the mark of a comment is never drawn
        elif note.is_numbered and not is_deleted:
            section = next(iter(self._sections.values()))
            style, start, usual = (
                (0x5040, 0x503F, 0) if note.kind == "footnotes" else (0x5042, 0x5041, 2)
            )
            count = unsigned(section.get(start, b"\1")) + self._note_counts[note.kind]
            mark = numeral(count, FORMATS.get(unsigned(section.get(style, bytes([usual]))), ""))
            self._note_counts[note.kind] += 1
        story.add(Note(note.kind, mark, self._story(note.start, note.end), font))

    def _shape(self, position: int) -> Shape:
        art = self._drawings.anchored.get(position)
        if art is None:  # of Word 6: it may lie behind the text near it
            near = Place(0, 0, self._page.width, 36, is_from_paragraph=True, is_behind_text=True)
            return Shape(fill=None, place=near)
        in_header = position >= self._file.story_starts[FibEntry.HEADERS]
        starts_page = self._starts_page
        part = FibEntry.HEADER_TEXT_BOXES if in_header else FibEntry.TEXT_BOXES
        self._fill_boxes(art, self._boxes[part])
        self._starts_page = starts_page
        return art.shape(self._page)

    def _fill_boxes(self, art: Art, boxes: dict[int, tuple[int, int]]) -> None:
        number = art.properties.get("lTxid", 0) >> 16
        number = number or self._box_numbers.get(art.properties.get("spid", -1), 0)
        if box := boxes.pop(number, None):
            art.blocks = self._story(*box)
        for member in art.members:
            self._fill_boxes(member, boxes)


def _page(section: Properties) -> Page:
    codes = (0xB01F, 0xB020, 0xB021, 0xB022, 0x9023, 0x9024)
    width, height, left, right, top, bottom = (
        abs(signed(section[code])) / 20 if code in section else usual
        for code, usual in zip(codes, (612, 792, 90, 90, 72, 72), strict=True)
    )
    return Page(width or 612, height or 792, left, right, top, bottom)


def _read_form(field: WordField, data: bytes) -> None:
    """Read a check box's or a list's state (2.9.78). Word 6 has no version and one-byte text."""
    width = 2 if data[:4] == b"\xff" * 4 else 1
    data = data[4 * (width - 1) :]
    kind, result = unsigned(data) & 3, unsigned(data) >> 2 & 31
    at = 6 + (unsigned(data, 6, width) + 2) * width  # past its name
    if result == _AS_DEFAULT:
        result = unsigned(data, at)
    field.is_checked = kind == 1 and result == 1
    if kind == 2 and width == 2:
        at += 2
        for _ in range(5):  # its format, help texts and macros
            at += 4 + 2 * unsigned(data, at)
        count, at = unsigned(data, at + 2), at + 6
        for _ in range(result + 1 if result < min(count, 32) else 0):
            end = at + 2 + 2 * unsigned(data, at)
            field.choice, at = data[at + 2 : end].decode("utf-16le", "replace"), end


class _Drawings:
    def __init__(self, file: DocFile) -> None:
        self.background: Art | None = None
        self.anchored: dict[int, Art] = {}  # by the position of the character that anchors each
        self._shapes: dict[int, Art] = {}
        data = memoryview(file.part(FibEntry.DRAWINGS))
        entries = OfficeRecord(data=data[8:]).child(ArtType.PICTURES).children()
        self._pictures = {
            number: Picture(partial(picture_file, entry, memoryview(file.main)))
            for number, entry in enumerate(entries, 1)
        }
        at = 8 + len(record_at(data, 0).data) + 1  # a byte before each drawing says whose it is
        while at < len(data):
            drawing = record_at(data, at)
            for record in drawing.children():
                self._art(record, 0)
            at += 8 + len(drawing.data) + 1
        starts = {FibEntry.ANCHORS: 0, FibEntry.HEADER_ANCHORS: file.story_starts[FibEntry.HEADERS]}
        for part, start in starts.items():
            for position, _, anchor in file.ranges(part, 26):
                if art := self._shapes.pop(unsigned(anchor, 0, 4), None):
                    flags = unsigned(anchor, 20)  # MS-DOC 2.9.253
                    art.box = _box(OfficeRecord(data=memoryview(anchor)[4:]))
                    art.properties |= {"bx": flags >> 1 & 3, "by": flags >> 3 & 3}
                    art.properties |= {"wr": flags >> 5 & 15, "fBehindDocument": flags >> 14 & 1}
                    self.anchored[start + position] = art

    def _art(self, record: OfficeRecord, depth: int) -> Art | None:
        if record.type == ArtType.SHAPE:
            return self._shape(record)
        if record.type != ArtType.GROUP or depth > _DEEPEST:
            return None
        found = (self._art(each, depth + 1) for each in record.children())
        group, *members = [*filter(None, found)] or [Art()]  # the first describes the group itself
        group.members = members
        return group

    def _shape(self, shape: OfficeRecord) -> Art:
        art = Art({"z": len(self._shapes)})
        for record in shape.children():
            if record.type == ArtType.SHAPE_ATOM:
                art.properties |= {"shapeType": record.instance, "spid": record.number()}
                self._shapes[record.number()] = art
                flags = record.number(4)
                art.properties |= {"fFlipH": flags & 0x40, "fFlipV": flags & 0x80}
                if flags & 0x400:
                    self.background = art
            elif record.type == ArtType.GROUP_BOX:
                art.inside = _box(record)
            elif record.type == ArtType.CHILD_ANCHOR:
                art.box = _box(record)
            elif record.type in (ArtType.PROPERTIES, ArtType.MORE_PROPERTIES):
                _read_properties(art, record)
        art.picture = self._pictures.get(art.properties.get("pib", 0))
        return art


def _read_properties(art: Art, table: OfficeRecord) -> None:
    for key, value, blob in table.properties():
        if name := _NAMES.get(key):
            art.properties[name] = value
        for name, (flags_key, bit) in _FLAGS.items():
            if key == flags_key and value >> (bit + 16) & 1:
                art.properties[name] = value >> bit & 1
        if key == _WORD_ART and blob is not None:
            art.word_art = str(blob, "utf-16le", "replace").strip("\0")


def _box(record: OfficeRecord) -> Box:
    left, top, right, bottom = record.rectangle()
    return left, top, right - left, bottom - top
