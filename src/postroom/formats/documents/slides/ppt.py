"""ppt, pps and pot of PowerPoint 97 and later: slides, masters and shapes (MS-PPT, MS-ODRAW)."""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import NamedTuple
from zipfile import ZipFile

from postroom.formats.documents.archives import require_safe
from postroom.formats.documents.compound_files import CompoundFile
from postroom.formats.documents.document import Document, ReadOptions, damaged, locked
from postroom.formats.documents.drawings import (
    BROKEN_PART,
    UNKNOWN,
    Figure,
    Paint,
    diagram_figure,
    ole_figure,
)
from postroom.formats.documents.office_art import ArtType, OfficeRecord, picture_file, record_at
from postroom.formats.documents.pictures import Picture
from postroom.formats.documents.slides.model import (
    ELLIPSE,
    EMU,
    MOST_GROUP_DEPTH,
    RECTANGLE,
    ROUNDED,
    THICK_LINE,
    Frame,
    ShapeGroup,
    Slide,
    SlideBox,
    SlideParagraph,
    SlideRun,
    SlideShape,
)
from postroom.formats.documents.slides.ppt_records import PptType, last_edit, live_offsets
from postroom.formats.documents.slides.ppt_text import UNIT, Typesetter, master_styles
from postroom.formats.documents.slides.text import read_slides
from postroom.formats.html.colours import Colour
from postroom.formats.mime.charsets import decode
from postroom.model.errors import LimitExceeded, Unsupported

_DELETED, _FLIPPED_ACROSS, _FLIPPED_DOWN, _CONNECTOR, _BACKGROUND = 0x8, 0x40, 0x80, 0x100, 0x400
_LINE, _PICTURE_FRAME = 20, 75
_MARGINS = {1: RECTANGLE, 202: RECTANGLE, _PICTURE_FRAME: RECTANGLE, 2: ROUNDED, 3: ELLIPSE}
_ANCHORS = {0: 0, 1: 0.5, 2: 1}
_NOTES_BODY = 12
# By the field that shows it: its placeholder, its flag and the instance of its string.
MARGINALS = {
    PptType.GENERIC_DATE_FIELD: (7, 0x4, 0),
    PptType.HEADER_FIELD: (10, 0x10, 1),
    PptType.FOOTER_FIELD: (9, 0x20, 2),
}
_CHANGES = (
    PptType.COLOUR_BEHAVIOUR,
    PptType.MOTION_BEHAVIOUR,
    PptType.ROTATION_BEHAVIOUR,
    PptType.SCALE_BEHAVIOUR,
)
_SLIDE_FRAME = Frame(0, 1 / UNIT, 1j / UNIT)
_MOST_CELLS = 10_000
# Properties (MS-ODRAW 2.3).
_ROTATION, _INSETS, _WRAP, _ANCHOR, _TEXT_FLOW, _WORDART = 0x4, 0x81, 0x85, 0x87, 0x88, 0xC0
_CROPS, _PICTURE, _TRANSPARENT_COLOUR = 0x100, 0x104, 0x107
_FILL_TYPE, _FILL_COLOUR, _BACK_COLOUR, _SHADES, _FILL_FLAGS = 0x180, 0x181, 0x183, 0x197, 0x1BF
_LINE_COLOUR, _LINE_WIDTH, _LINE_FLAGS, _SHADOW_FLAGS = 0x1C0, 0x1CB, 0x1FF, 0x23F
_MASTER_SHAPE, _TABLE, _NEWER_SHAPE, _GROUP_FLAGS = 0x301, 0x39F, 0x3A9, 0x3BF
_ONE = 0x10000  # as a fixed-point number
_TYPE = "application/vnd.ms-powerpoint"
_STREAM = "PowerPoint Document"
_DUAL = "PP97_DUALSTORAGE/"  # a file saved for both 95 and 97 keeps the newer version here
_ENCRYPTED = bytes.fromhex("dfc4d1f3")
_SLIDES, _MASTERS, _NOTES = range(3)
_FOLLOWS_SHAPES, _FOLLOWS_SCHEME, _FOLLOWS_BACKGROUND = 1, 2, 4


class PageEntry(NamedTuple):
    """A slide, master or notes page, and the texts that the outline holds for it."""

    id: int
    record: OfficeRecord
    texts: list[list[OfficeRecord]]


class Shared(NamedTuple):
    """What the presentation holds for all of its pages."""

    programs: Mapping[int, str]  # that made the embedded objects, by their ids
    numbering: Mapping[tuple[int, int], OfficeRecord]  # by slide id and index of an outline text
    picture: Callable[[int], Picture]


class _Properties:
    """A shape's properties (MS-ODRAW 2.3), over those of the master's shape that it follows."""

    def __init__(self, shape: OfficeRecord, inherited: "_Properties | None" = None) -> None:
        self._inherited = inherited
        self._values: dict[int, int] = {}
        self.blobs: dict[int, memoryview] = {}
        for table in shape.children(ArtType.PROPERTIES, ArtType.MORE_PROPERTIES):
            for key, value, blob in table.properties():
                self._values.setdefault(key, value)
                if blob is not None:
                    self.blobs[key] = blob

    def get(self, key: int, default: int = 0) -> int:
        if key not in self._values and self._inherited:
            return self._inherited.get(key, default)
        return self._values.get(key, default)

    def signed(self, key: int, default: int = 0) -> int:
        return (self.get(key, default) ^ 1 << 31) - (1 << 31)

    def flag(self, key: int, bit: int) -> bool | None:
        """Return a flag, or None if the bit 16 places higher says that it is not in use."""
        value = self._values.get(key, 0)
        if value & (bit << 16 | bit):
            return bool(value & bit)
        return self._inherited.flag(key, bit) if self._inherited else None


class PptPage:
    """The shapes of a slide or a notes page, or without a `master` those of a master."""

    def __init__(
        self, shared: Shared, entry: PageEntry, setter: Typesetter, master: "PptPage | None"
    ) -> None:
        self._shared, self._entry, self._setter, self._master = shared, entry, setter, master
        self._drawing = entry.record.child(PptType.DRAWING).child(ArtType.DRAWING_CONTAINER)
        self._properties: dict[int, _Properties] = {}
        self._texts = dict(enumerate(entry.texts))
        tags = entry.record.child(PptType.TAGS)
        self._animated = {
            each.number(8) for each in tags.descendants(PptType.ANIMATED_SHAPE, depth=24)
        }
        self._changed = {
            target.number(8)
            for change in tags.descendants(*_CHANGES, depth=24)
            for target in change.descendants(PptType.ANIMATED_SHAPE)
        }
        self.background: Paint = UNKNOWN
        for shape in self._drawing.children(ArtType.SHAPE):
            if shape.child(ArtType.SHAPE_ATOM).number(4) & _BACKGROUND:
                self.background = self._fill(_Properties(shape))

    def shapes(self) -> list[SlideShape]:
        members = islice(self._drawing.child(ArtType.GROUP).children(), 1, None)
        shapes = [
            shape for member in members for shape in self._shapes(member, ShapeGroup(_SLIDE_FRAME))
        ]
        # Text of the outline that no shape shows is still seen in the outline view.
        unplaced = (self._setter.paragraphs(text, OfficeRecord()) for text in self._texts.values())
        if self._master:
            for shape in (SlideShape(paragraphs=paragraphs) for paragraphs in unplaced):
                shape.restyle(UNKNOWN)
                shapes.append(shape)
        return shapes

    def _shapes(self, member: OfficeRecord, outer: ShapeGroup) -> Iterator[SlideShape]:
        record = member.child(ArtType.SHAPE) if member.type == ArtType.GROUP else member
        atom, client = record.child(ArtType.SHAPE_ATOM), record.child(ArtType.CLIENT_DATA)
        if record.type != ArtType.SHAPE or atom.number(4) & (_DELETED | _BACKGROUND):
            return
        given = self._properties[atom.number()] = _Properties(record)
        if self._master and (followed := self._master._properties.get(given.get(_MASTER_SHAPE))):
            given = _Properties(record, followed)
        group = outer.member(
            is_hidden=bool(given.flag(_GROUP_FLAGS, 0x2)),
            is_animated=atom.number() in self._animated or bool(client.child(PptType.ANIMATION)),
            is_changed=atom.number() in self._changed,
        )
        frame = _frame(record, given)
        if record.child(ArtType.ANCHOR):  # it is in the slide's coordinates, even in a group
            group = group._replace(frame=_SLIDE_FRAME)
        if member.type != ArtType.GROUP:
            role = client.child(PptType.PLACEHOLDER).number(4, 1)
            # A master's placeholders hold prompts, but for the footers that the slide asks for.
            shown = (MARGINALS[PptType(field)][0] for field in self._setter.fields)
            if self._master or not role or role in shown:
                yield self._shape(record, given, group.shape(frame), role)
        elif group.depth > MOST_GROUP_DEPTH:
            yield SlideShape.too_deep()
        else:
            inside = group.around(frame, SlideBox(*record.child(ArtType.GROUP_BOX).rectangle()))
            shapes = [
                s for each in islice(member.children(), 1, None) for s in self._shapes(each, inside)
            ]
            if given.get(_TABLE) & 1 and (rows := _rows(shapes)):
                table = group.shape(frame)
                table.fill, table.rows = UNKNOWN, rows
                shapes = [table]
            yield from shapes

    def _shape(
        self, record: OfficeRecord, given: _Properties, shape: SlideShape, role: int
    ) -> SlideShape:
        atom, client = record.child(ArtType.SHAPE_ATOM), record.child(ArtType.CLIENT_DATA)
        shape.margin = _MARGINS.get(atom.instance)
        is_filled = given.flag(_FILL_FLAGS, 0x10)
        if is_filled is not False and atom.instance != _LINE and not atom.number(4) & _CONNECTOR:
            shape.fill = self._fill(given)
            shape.margin = shape.margin if is_filled or given.get(_FILL_COLOUR) else None
        if (
            given.signed(_LINE_WIDTH) >= THICK_LINE * EMU
            and given.flag(_LINE_FLAGS, 0x8) is not False
        ):
            shape.margin = shape.margin if shape.fill else None
            shape.fill += (self._colour(given.get(_LINE_COLOUR)),)
        if picture := given.get(_PICTURE):
            shape.fill, shape.is_picture, shape.margin = UNKNOWN, True, _MARGINS.get(atom.instance)
            is_whole = all(given.signed(_CROPS + side) >= 0 for side in range(4))
            if is_whole and given.signed(_TRANSPARENT_COLOUR, 2**32 - 1) == -1:
                shape.picture = self._shared.picture(picture)
        reference = client.child(PptType.OBJECT_REFERENCE)
        if reference and reference.number() in self._shared.programs:
            shape.figure = lambda _: ole_figure(self._shared.programs[reference.number()])
        elif picture and (diagram := _diagram(given)):
            shape.figure = lambda _: diagram
        self._text(shape, record, given)
        if role == _NOTES_BODY:
            shape.frame, shape.is_notes = None, True
        elif role and not picture and not shape.paragraphs:
            shape.fill = ()  # an empty placeholder is not shown
        return shape

    def _text(self, shape: SlideShape, record: OfficeRecord, given: _Properties) -> None:
        if art := OfficeRecord(data=given.blobs.get(_WORDART, memoryview(b""))).string():
            shape.paragraphs = [SlideParagraph([SlideRun(line)]) for line in art.splitlines()]
            return
        box = record.child(ArtType.TEXTBOX)
        records = list(box.children())
        numbering = next(
            record.child(ArtType.CLIENT_DATA).descendants(PptType.TEXT_STYLES_9), OfficeRecord()
        )
        if reference := box.child(PptType.OUTLINE_REFERENCE):
            records += self._texts.pop(reference.number(), [])
            numbering = self._shared.numbering.get((self._entry.id, reference.number()), numbering)
        if not records:
            return
        shape.paragraphs = self._setter.paragraphs(records, numbering)
        usual = (91440, 45720, 91440, 45720)
        shape.insets = SlideBox(*(given.signed(_INSETS + n, usual[n]) / EMU for n in range(4)))
        shape.wraps = given.get(_WRAP) != 2
        if shape.margin == RECTANGLE and not given.get(_TEXT_FLOW):
            shape.anchor = _ANCHORS.get(given.get(_ANCHOR))
        if given.flag(_SHADOW_FLAGS, 0x2) and not shape.fill:  # then its text casts the shadow
            shape.restyle(UNKNOWN)

    def _fill(self, given: _Properties) -> Paint:
        kind = given.get(_FILL_TYPE)
        if kind in (2, 3, 9) or given.get(_SHADES):  # a texture, a picture, the background
            return UNKNOWN
        keys = (_FILL_COLOUR, _BACK_COLOUR) if kind else (_FILL_COLOUR,)
        return tuple(
            self._colour(given.get(key, 0xFFFFFF), given.get(key + 1, _ONE)) for key in keys
        )

    def _colour(self, value: int, opacity: int = _ONE) -> Colour | None:
        """Decode an OfficeArtCOLORREF (MS-ODRAW 2.2.2). A system colour or a variation is None."""
        red, green, blue, flags = value.to_bytes(4, "little")
        colour: Colour | None = (red, green, blue, 1)
        if flags & 0x19 and flags != 0xFE:
            colour = self._setter.scheme.get(red) if flags == 0x8 else None
        return colour and (*colour[:3], min(opacity / _ONE, 1))


def _diagram(given: _Properties) -> Figure | None:
    """Read the SmartArt that PowerPoint 2007 saves as a small zip beside its picture."""
    blob = bytes(given.blobs.get(_NEWER_SHAPE, b""))
    if b"diagrams/data" not in blob:
        return None
    try:
        require_safe(archive := ZipFile(io.BytesIO(blob)))
        path = next(name for name in archive.namelist() if "diagrams/data" in name)
    except (*BROKEN_PART, StopIteration, LimitExceeded, Unsupported):
        return Figure.named("diagram: not readable")
    return diagram_figure(archive, path)


def _frame(shape: OfficeRecord, given: _Properties) -> Frame | None:
    if anchor := shape.child(ArtType.CHILD_ANCHOR):
        left, top, right, bottom = anchor.rectangle()
    elif len((anchor := shape.child(ArtType.ANCHOR)).data) == 8:
        top, left, right, bottom = (anchor.number(2 * n, 2, signed=True) for n in range(4))
    else:
        return None
    degrees = given.signed(_ROTATION) / _ONE
    # The anchor of a shape that lies nearer to its side is that of the shape turned by 90 degrees.
    swap = (right - left - bottom + top) / 2 if 45 <= degrees % 180 < 135 else 0
    flags = shape.child(ArtType.SHAPE_ATOM).number(4)
    flips = bool(flags & _FLIPPED_ACROSS), bool(flags & _FLIPPED_DOWN)
    box = SlideBox(left + swap, top - swap, right - swap, bottom + swap)
    return Frame.of(box, -degrees if flips[0] != flips[1] else degrees, flips)


def _rows(shapes: list[SlideShape]) -> list[list[SlideShape]]:
    """Find a table's grid from the corners of the rectangles and lines that it is made of."""
    cells: dict[tuple[int, int], SlideShape] = {}
    for shape in shapes:
        box = shape.frame.bounds() if shape.frame else SlideBox(0, 0, 0, 0)
        is_cell = min(box.right - box.left, box.bottom - box.top) > 1 or shape.paragraphs
        if is_cell and cells.setdefault((round(box.top), round(box.left)), shape) is not shape:
            return []
    tops, lefts = (sorted({corner[side] for corner in cells}) for side in range(2))
    if len(tops) * len(lefts) > _MOST_CELLS:
        return []
    return [[cells.get((top, left)) or SlideShape() for left in lefts] for top in tops]


def is_ppt(data: bytes) -> bool:
    """Whether a compound file is a presentation itself, and not a document with one embedded."""
    with contextlib.suppress(Exception):  # the library raises many kinds
        compound = CompoundFile(data)
        return any(map(compound.exists, (_STREAM, _DUAL + _STREAM, "PP40")))
    return False


def read_ppt(data: bytes, options: ReadOptions) -> Document:
    compound = CompoundFile(data)

    def stream(name: str) -> bytes:
        paths = filter(compound.exists, (_DUAL + name, name))
        return next((bytes(compound.openstream(path).read()) for path in paths), b"")

    if compound.exists(_DUAL + _STREAM):
        return read_streams(stream, options)
    if lines := decode(stream("Text_Content")).replace("\0", "").splitlines():
        gap = "it is from PowerPoint 95, so its text has no slide numbers and may hold hidden text"
        return Document("\n".join(filter(None, lines)), _TYPE, gaps=(gap,))
    if compound.exists("PP40"):
        raise Unsupported("it is from PowerPoint 4, whose format is not read")
    return read_streams(stream, options)


def read_streams(stream: Callable[[str], bytes], options: ReadOptions) -> Document:
    """Read a presentation. `stream` returns a stream by its name, or nothing if it is absent."""
    deck = _Deck(stream)
    return read_slides(deck.slide, deck.entries(_SLIDES), _TYPE, options)


class _Deck:
    def __init__(self, stream: Callable[[str], bytes]) -> None:
        self._read = cache(lambda name: memoryview(stream(name)))
        self._stream, user = self._read(_STREAM), stream("Current User")
        edit = last_edit(self._stream, user)
        if user[12:16] == _ENCRYPTED or edit.number(28):
            raise locked()
        self._offsets = live_offsets(self._stream, edit)
        self._document = document = self._object(edit.number(16))
        if document.type != PptType.DOCUMENT:
            raise damaged()
        environment = document.child(PptType.ENVIRONMENT)
        self._fonts = {
            each.instance: each.string() for each in environment.descendants(PptType.FONT)
        }
        self._masters = {each.id: each for each in self.entries(_MASTERS)}
        self._notes = {each.id: each for each in self.entries(_NOTES)}
        self._styles = cache(lambda master: master_styles(environment, self._master(master).record))
        self._pages: dict[tuple[int, str], tuple[PptPage, list[SlideShape]]] = {}
        self._pictures = list(
            document.child(PptType.DRAWING_GROUP).descendants(ArtType.PICTURE_ENTRY)
        )
        programs = {
            each.child(PptType.OBJECT).number(8): each.child(PptType.STRING, 2).string()
            for each in document.child(PptType.OBJECT_LIST).children()
            if each.is_container and each.child(PptType.OBJECT)
        }
        numbering: dict[tuple[int, int], OfficeRecord] = {}
        for lists in document.child(PptType.DOCUMENT_INFO).descendants(PptType.OUTLINE_STYLES_9):
            keys = (
                (head.number(), head.instance) for head in lists.children(PptType.OUTLINE_HEADER_9)
            )
            numbering.update(zip(keys, lists.children(PptType.TEXT_STYLES_9), strict=False))
        picture = cache(lambda number: Picture(partial(self._picture, number)))
        self._shared = Shared(programs, numbering, picture)
        self._sizes = document.child(PptType.DOCUMENT_ATOM)
        self._footers = document.child(PptType.HEADERS_FOOTERS, 3)

    def entries(self, kind: int) -> list[PageEntry]:
        entries: dict[int, PageEntry] = {}
        texts: list[list[OfficeRecord]] = []
        for record in self._document.child(PptType.SLIDE_LIST, kind).children():
            if record.type == PptType.SLIDE_PERSIST:
                entry = PageEntry(record.number(12), self._object(record.number()), texts := [])
                entries.setdefault(self._offsets.get(record.number(), -len(entries)), entry)
            elif record.type == PptType.TEXT_HEADER:
                texts.append([record])
            elif texts:
                texts[-1].append(record)
        return list(entries.values())

    def slide(self, entry: PageEntry) -> Slide:
        record, atom = entry.record, entry.record.child(PptType.SLIDE_ATOM)
        if record.type != PptType.SLIDE or not atom:
            return Slide(is_damaged=True)
        line = [entry, self._master(atom.number(12))]
        if line[-1].record.type == PptType.SLIDE:  # a title master, which follows a main one
            line.append(self._master(line[-1].record.child(PptType.SLIDE_ATOM).number(12)))
        scheme = _followed(line, _FOLLOWS_SCHEME).record.child(PptType.COLOUR_SCHEME, 1)
        footers = record.child(PptType.HEADERS_FOOTERS) or self._footers
        flags = footers.child(PptType.HEADERS_FOOTERS_ATOM).number(2, 2)
        fields: dict[int, str] = {
            field: footers.child(PptType.STRING, instance).string()
            for field, (_, flag, instance) in MARGINALS.items()
            if flags & flag
        }
        setter = Typesetter(self._fonts, self._styles(line[-1].id), _colours(scheme), fields)
        if (key := (line[1].id, repr(setter[2:]))) not in self._pages:
            page = PptPage(self._shared, line[1], setter, None)
            self._pages[key] = page, page.shapes()
        master, drawn = self._pages[key]
        slide = Slide(self._sizes.number(0) / UNIT or 1e9, self._sizes.number(4) / UNIT or 1e9)
        page = PptPage(self._shared, entry, setter, master)
        source = _followed(line, _FOLLOWS_BACKGROUND)
        painter = page if source is entry else master
        if source is not entry and source is not line[1]:
            painter = PptPage(self._shared, source, setter, None)
        slide.background, slide.shapes = painter.background, page.shapes()
        slide.master = drawn if atom.number(20, 2) & _FOLLOWS_SHAPES else ()
        slide.is_hidden = bool(record.child(PptType.SLIDE_SHOW_INFO).number(10, 2) & 4)
        slide.is_damaged = record.is_cut
        if notes := self._notes.pop(atom.number(16), None):
            # A notes page has a master and colours of its own, which are not read.
            shapes = PptPage(
                self._shared, notes, setter._replace(scheme={}, fields={}), master
            ).shapes()
            slide.notes = Slide(1e9, 1e9, shapes=shapes)
        slide.comments = [
            (
                each.child(PptType.STRING, 0).string(),
                " ".join(each.child(PptType.STRING, 1).string().split()),
            )
            for each in record.child(PptType.TAGS).descendants(PptType.COMMENT)
        ]
        return slide

    def _picture(self, number: int) -> bytes:
        return picture_file(self._pictures[number - 1], self._read("Pictures"))

    def _master(self, number: int) -> PageEntry:
        return self._masters.get(number, PageEntry(number, OfficeRecord(), []))

    def _object(self, persist_id: int) -> OfficeRecord:
        return record_at(self._stream, self._offsets.get(persist_id, len(self._stream)))


def _followed(line: list[PageEntry], flag: int) -> PageEntry:
    """Find the first of a slide and its masters that has its own colour scheme or background."""
    own = (each for each in line if not each.record.child(PptType.SLIDE_ATOM).number(20, 2) & flag)
    return next(own, line[-1])


def _colours(scheme: OfficeRecord) -> dict[int, Colour]:
    data = scheme.data[:32]
    return {n: (data[4 * n], data[4 * n + 1], data[4 * n + 2], 1) for n in range(len(data) // 4)}
