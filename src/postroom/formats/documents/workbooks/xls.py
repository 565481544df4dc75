"""xls: the records of Excel 97 to 2003 ([MS-XLS] 2.4), and of Excel 5 and 95."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from postroom.formats.documents.compound_files import CompoundFile
from postroom.formats.documents.document import damaged, locked
from postroom.formats.documents.drawings import Figure
from postroom.formats.documents.workbooks.biff import (
    SCRIPTS,
    VISIBILITY,
    boolean_or_error,
    in_runs,
    rk_number,
    rule_test,
)
from postroom.formats.documents.workbooks.conditions import unknown_beneath
from postroom.formats.documents.workbooks.model import (
    BROKEN,
    LOWEST_ROW,
    MISSING,
    NO_FILL,
    NO_VALUE,
    PALETTE,
    PLAIN,
    WHOLE_SHEET,
    Area,
    ConditionalFormat,
    Drawing,
    Grid,
    Runs,
    Sheet,
    SheetRow,
    Style,
    Unread,
    Value,
    Workbook,
    is_narrow,
    pattern_fill,
    tinted,
)
from postroom.formats.documents.workbooks.number_formats import BUILT_IN, DateSystem
from postroom.formats.documents.workbooks.xls_records import BOF, EOF, XlsRecord, XlsShapes, records
from postroom.formats.html.colours import BLACK, WHITE

_FILE_PASS, _CODE_PAGE, _DATE_1904, _BOUND_SHEET, _SST = 0x2F, 0x42, 0x22, 0x85, 0xFC
_FONT, _FORMAT, _XF, _PALETTE, _RECALC_ID = 0x31, 0x41E, 0xE0, 0x92, 0x1C1
_NUMBER, _RK, _MUL_RK, _LABEL_SST, _LABEL, _RICH_LABEL = 0x203, 0x27E, 0xBD, 0xFD, 0x204, 0xD6
_BOOL_ERR, _FORMULA, _STRING, _BLANK, _MUL_BLANK = 0x205, 0x06, 0x207, 0x201, 0xBE
_OLD_FORMULA, _XF_EXTENSION = 0x406, 0x87D  # Apple's Numbers still writes the first
_CELLS = {_NUMBER, _RK, _MUL_RK, _LABEL_SST, _LABEL, _RICH_LABEL, _BOOL_ERR, _FORMULA}
_CELLS |= {_BLANK, _MUL_BLANK}
_ROW, _COLUMNS, _MERGED, _BACKGROUND = 0x208, 0x7D, 0xE5, 0xE9
_RULES, _RULE, _RULES_2007, _TABLES, _SERIES_TEXT = 0x1B0, 0x1B1, 0x879, (0x872, 0x878), 0x100D
_MODULE = 6  # the kind of sheet that holds Visual Basic
_CODECS = {367: "cp1252", 1200: "cp1252", 10000: "mac-roman", 32768: "mac-roman", 32769: "cp1252"}


def read_xls(data: bytes) -> Workbook:
    try:
        with CompoundFile(data) as storage:
            name = "Workbook" if storage.exists("Workbook") else "Book"
            stream = storage.openstream(name).read()
    except (OSError, RecursionError, AttributeError, TypeError) as fault:
        raise damaged() from fault
    return _Reader(stream).workbook()


class _Reader:
    def __init__(self, stream: bytes) -> None:
        self._stream = stream
        self._codec = ""  # of Excel 95's strings; later ones are Unicode
        self._palette = dict(PALETTE)
        self._fonts: list[Style] = []
        self._styles: list[Style] = []
        self._strings: list[str | Runs] = []
        self._is_calculated = False

    def workbook(self) -> Workbook:
        found: dict[int, list[XlsRecord]] = defaultdict(list)
        for record in records(self._stream, 0):
            found[record.kind].append(record)
            if record.kind == EOF:
                break
        if found[_FILE_PASS]:
            raise locked()
        if found[BOF][0].body[:2] != b"\0\6":
            page = next((each.unpack("<H")[0] for each in found[_CODE_PAGE]), 1252)
            self._codec = _codec(page)
        self._is_calculated = bool(self._codec or found[_RECALC_ID])
        self._read_styles(found)
        for table in found[_SST][:1]:
            self._strings = [
                in_runs(text, changes, self._fonts) if changes else text
                for text, changes in table.strings(8)
            ]
        sheets = [
            Sheet(
                each.text(6, 1, self._codec)[0],
                VISIBILITY[each.body[4] & 3],
                partial(self._grid, *each.unpack("<I")),
            )
            for each in found[_BOUND_SHEET]
            if each.body[5] != _MODULE
        ]
        if not sheets:
            raise damaged()
        is_1904 = any(each.body[:1] == b"\1" for each in found[_DATE_1904])
        return Workbook(sheets, DateSystem.MAC if is_1904 else DateSystem.WINDOWS, self._palette)

    def _read_styles(self, found: dict[int, list[XlsRecord]]) -> None:
        for record in found[_PALETTE]:
            for index, (red, green, blue) in enumerate(
                struct.iter_unpack("<3Bx", record.body[2:226]), 8
            ):
                self._palette[index] = (red, green, blue, 1)
        for record in found[_FONT]:
            twips, flags, index, script = record.unpack("<HHH2xH")
            family = record.text(14, 1, self._codec)[0]
            size, colour = twips / 20 or 11, self._palette.get(index)
            font = Style(colour, size, family, bool(flags & 8), SCRIPTS.get(script, 0))
            self._fonts += [font] * (2 if len(self._fonts) == 3 else 1)  # no font has the number 4
        codes = BUILT_IN | {
            each.unpack("<H")[0]: each.text(2, 1 if self._codec else 2, self._codec)[0]
            for each in found[_FORMAT]
        }
        for record in found[_XF]:
            if self._codec:
                index, code, colours, pattern = record.unpack("<HH4xHH")
            else:
                index, code, pattern, colours = record.unpack("<HH12xHH")
                pattern >>= 10
            both = self._palette.get(colours & 0x7F), self._palette.get(colours >> 7 & 0x7F)
            fill = pattern_fill(pattern & 0x3F == 1, *both) if pattern & 0x3F else NO_FILL
            font = self._fonts[index] if index < len(self._fonts) else PLAIN
            self._styles.append(replace(font, fill=fill, code=codes.get(code) or "General"))
        for record in found[_XF_EXTENSION]:
            if (index := record.unpack("<H", 14)[0]) < len(self._styles):
                self._styles[index] = _in_true_colours(self._styles[index], record)

    def _grid(self, start: int) -> Grid:
        grid, hidden_rows = Grid(), set()
        cells: dict[int, list[XlsRecord]] = defaultdict(list)
        shapes = XlsShapes(grid, self._fonts, self._palette, self._codec)
        source = records(self._stream, start)
        first, formula, is_whole = next(source, None), None, False
        where: list[Area] = []
        if first is None or first.kind != BOF:
            raise ValueError("no sheet begins here")
        if first.body[2:3] == b"\x20":  # a chart sheet
            return Grid(drawings=[self._chart(source)])
        for record in source:
            if record.kind == _OLD_FORMULA:
                record.kind = _FORMULA
            kind = record.kind
            if is_whole := kind == EOF:
                break
            try:
                if kind in _CELLS:
                    cells[record.body[0] | record.body[1] << 8].append(record)
                    formula = record if kind == _FORMULA else formula
                elif kind == _ROW:
                    index, height, flags, own = record.unpack("<H4xH4xHH")
                    grid.add_line(self._style(own & 0xFFF) if flags & 0x80 else PLAIN)
                    if flags & 0x20 or (height < LOWEST_ROW * 20 and flags & 0x40):
                        hidden_rows.add(index)
                elif kind == _STRING and formula:
                    formula.result = record
                elif kind == BOF:
                    grid.drawings.append(shapes.placed(self._chart(source)))
                elif kind == _COLUMNS:
                    left, right, width, own, flags = record.unpack("<HHHHB")
                    grid.add_line(self._style(own))
                    grid.set_columns(left, right, is_narrow(width / 256) or bool(flags & 1))
                elif kind == _MERGED:
                    grid.merged += _areas(record.body[2:])
                elif kind == _RULES:
                    where = _areas(record.body[14:])
                elif kind == _RULE and where:
                    grid.rules.append(self._rule(record, where))
                elif kind == _RULES_2007:
                    grid.rules.append(ConditionalFormat(_areas(record.body[26:]), {"fill": None}))
                elif kind in _TABLES:
                    grid.rules += map(unknown_beneath, _areas(record.body[4:12]))
                elif kind == _BACKGROUND:
                    grid.rules.append(unknown_beneath(WHOLE_SHEET))
                else:
                    shapes.add(record)
            except BROKEN:
                grid.is_damaged = True
        grid.is_damaged |= not is_whole
        grid.rows = (
            SheetRow(index, self._cells(cells.pop(index, [])), index in hidden_rows)
            for index in sorted(hidden_rows.union(cells))
        )
        return grid

    def _chart(self, source: Iterator[XlsRecord]) -> Drawing:
        """Read a chart's titles and the names of its series. Its numbers are in the cells."""
        texts, depth = [], 1
        for record in source:
            depth += (record.kind == BOF) - (record.kind == EOF)
            if not depth:
                break
            if record.kind == _SERIES_TEXT and len(record.body) > 3:
                texts.append(" ".join(record.text(2, 1, self._codec)[0].split()))
        words = "; ".join(dict.fromkeys(filter(None, texts)))
        label = f"chart: {words}; its data is not read" if words else "chart: not read"
        return Drawing(lambda: Figure(f"[{label}]", words))

    def _rule(self, record: XlsRecord, where: list[Area]) -> ConditionalFormat:
        """Read a CF record. Its blocks are there if their flags are set (DXFN)."""
        kind, operator, size, other_size, flags, has_code = record.unpack("<BBHHIH")
        changes: dict[str, Any] = {}
        at = 12
        if flags & 1 << 25:
            if has_code & 1:
                changes["code"] = record.text(at + 2, 2, "")[0] or "General"
            at += record.unpack("<H", at)[0] if has_code & 1 else 2
        if flags & 1 << 26:
            marks, index, unchanged = record.unpack("<I8xi4xI", at + 68)
            if index >= 0:
                changes["colour"] = self._palette.get(index)
            if not unchanged & 0x80:
                changes["is_struck"] = bool(marks & 0x80)
            at += 118
        at += 8 * (bool(flags & 1 << 27) + bool(flags & 1 << 28))
        if flags & 1 << 29:
            pattern, colours = record.unpack("<HH", at)
            is_solid = flags & 1 << 16 or pattern >> 10 <= 1
            has_colour = is_solid and not flags & 1 << 18
            changes["fill"] = self._palette.get(colours >> 7 & 0x7F) if has_colour else None
        code = record.body[len(record.body) - size - other_size :]
        test = rule_test(kind, operator, (code[:size], code[size:]), where[0], is_xlsb=False)
        return ConditionalFormat(where, changes, test, stops=True)

    def _style(self, index: int) -> Style:
        return self._styles[index] if index < len(self._styles) else PLAIN

    def _cells(self, found: list[XlsRecord]) -> list[tuple[int, Value, Style]]:
        cells = {}
        for record in found:
            for column, index, value in self._values(record):
                style = self._style(index)
                if value != "" or (style.fill != NO_FILL and column not in cells):
                    cells[column] = column, value, style
        return [cells[column] for column in sorted(cells)]

    def _values(self, record: XlsRecord) -> Iterator[tuple[int, int, Value]]:
        """Yield the column, style and value of each cell in a record."""
        kind, body = record.kind, record.body
        column, index = struct.unpack_from("<HH", body, 2)
        if kind == _LABEL_SST:
            (at,) = struct.unpack_from("<I", body, 6)
            yield column, index, self._strings[at] if at < len(self._strings) else MISSING
        elif kind in (_RK, _MUL_RK):
            for index, packed in struct.iter_unpack("<Hi", body[4 : 4 + (len(body) - 4) // 6 * 6]):
                yield column, index, rk_number(packed)
                column += 1
        elif kind == _NUMBER or (kind == _FORMULA and body[12:14] != b"\xff\xff"):
            yield column, index, struct.unpack_from("<d", body, 6)[0]
        elif kind == _FORMULA:
            yield column, index, self._result(record)
        elif kind == _BOOL_ERR:
            yield column, index, boolean_or_error(body[6], bool(body[-1]))
        elif kind in (_LABEL, _RICH_LABEL):
            text, end = record.text(6, 2, self._codec)
            layout, rest = ("<BB", body[end + 1 :]) if self._codec else ("<HH", body[end + 2 :])
            changes = struct.iter_unpack(layout, rest if kind == _RICH_LABEL else b"")
            yield column, index, in_runs(text, changes, self._fonts)
        else:
            yield column, index, ""

    def _result(self, formula: XlsRecord) -> Value:
        """Return what a formula gave, other than a number (FormulaValue)."""
        kind, code = formula.body[6], formula.body[8]
        if kind in (1, 2):
            return boolean_or_error(code, kind == 2)
        if formula.result:
            return formula.result.text(0, 2, self._codec)[0]
        # Libraries that can't calculate store an empty text, though the formula holds none.
        may_be_empty = self._is_calculated or formula.body[14] or b"\x17\0" in formula.body[22:]
        return "" if kind == 3 and may_be_empty else Unread(NO_VALUE)


def _in_true_colours(style: Style, extension: XlsRecord) -> Style:
    """Apply the colours of an XFExt. Since Excel 2007, the palette holds only the nearest ones."""
    given, at = {}, 20
    while at + 12 <= len(extension.body):
        kind, size = extension.unpack("<HH", at)
        if kind == 0x0D or (kind == 0x04 and style.fill not in (NO_FILL, None)):
            given["colour" if kind == 0x0D else "fill"] = extension.unpack("<Hh3B", at + 4)
        at += max(size, 4)
    changes: dict[str, Any] = {}
    for name, (kind, tint, red, green, blue) in given.items():
        if kind == 2:
            changes[name] = tinted((red, green, blue, 1), tint / 32767)
        elif kind == 3 and red < 2:  # the theme's first two, which are nearly always these
            changes[name] = tinted(BLACK if red else WHITE, tint / 32767)
        elif kind == 3 and given.get("colour") != given.get("fill"):
            changes[name] = None
    return replace(style, **changes)


def _areas(packed: bytes) -> list[Area]:
    return [Area(*each) for each in struct.iter_unpack("<4H", packed[: len(packed) // 8 * 8])]


def _codec(page: int) -> str:
    name = _CODECS.get(page, f"cp{page}")
    try:
        b"a".decode(name, "replace")
    except LookupError:
        return "cp1252"
    return name
