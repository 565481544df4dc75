"""Chooses the parts that make up a message's body, and renders them as one text."""

import re
from itertools import filterfalse
from typing import NamedTuple

from postroom.formats.html.convert import BodyFormat, convert_html
from postroom.formats.invisible import strip_invisible
from postroom.formats.mime import cms
from postroom.formats.mime.attachments import without_uuencoded
from postroom.formats.mime.charsets import codec_for, decode
from postroom.formats.mime.fields import header_value
from postroom.formats.mime.limits import MAX_TEXT_CHARS
from postroom.formats.mime.parts import MESSAGE_TYPES, MimeTree, Part
from postroom.model.patterns import lazy_compile

ENCRYPTED = "The message is encrypted, so its encrypted content is not shown."
CALENDAR_TYPES = frozenset({"text/calendar", "application/ics", "text/x-vcalendar"})
_ENRICHED_TYPES = frozenset({"text/enriched", "text/richtext"})
_REPORT_TYPES = frozenset(
    {
        *("message/delivery-status", "message/global-delivery-status", "message/feedback-report"),
        *("message/disposition-notification", "message/global-disposition-notification"),
        *("message/global-headers", "text/rfc822-headers"),
    }
)
_READABLE_TYPES = _ENRICHED_TYPES | _REPORT_TYPES | {"text/plain", "text/html", "application/pgp"}
_DATA_TYPES = CALENDAR_TYPES | {"text/x-amp-html", "text/watch-html", "text/x-watch-html"}
META_CHARSET = lazy_compile(rb"""<meta\s[^<>]{0,200}?charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_ENRICHED_MARKUP = lazy_compile(r"<<|<param>[^<]*+</param>|</?[\w-]{1,60}+>", re.IGNORECASE)
_MAX_PART_BYTES = MAX_TEXT_CHARS * 8  # markup and multi-byte characters shrink

_ARMOUR_LINES = r"(?>[ \t]*+(?:\w++: .*+|[\w+/=]*+[ \t]*+)(?:\n|\Z))*+"
_PGP_MESSAGE = lazy_compile(
    rf"^[ \t]*+-----BEGIN PGP MESSAGE-----[ \t]*+\n{_ARMOUR_LINES}"
    r"(?:[ \t]*+-----END PGP MESSAGE-----|\Z)",
    re.MULTILINE,
)
_SIGNED_START = lazy_compile(
    r"^-----BEGIN PGP SIGNED MESSAGE-----[ \t]*+\n(?>\w++: .*+\n)*+(?:[ \t]*+\n)?", re.MULTILINE
)
_SIGNATURE = lazy_compile(
    rf"\n-----BEGIN PGP SIGNATURE-----[ \t]*+\n{_ARMOUR_LINES}-----END PGP SIGNATURE-----"
)

_URL = re.compile(r"(?:https?://|mailto:|cid:|www\.)\S++")
_WORD = re.compile(r"\w{3,}")
_STUB = re.compile(r"html|browser|\bview|\bonline|mime|e-?mail (?:client|program|reader)")
_STUB_WORDS = 60
_WARNING_WORDS = 4


class BodyPiece(NamedTuple):
    text: str
    is_html: bool
    hidden_chars: int
    showable_chars: int = 0


class Renderer:
    """Renders one body in one format, and adds any warnings to the tree."""

    def __init__(
        self,
        tree: MimeTree,
        format: BodyFormat,
        *,
        prefer_html: bool = True,
        full_links: bool = False,
        show_hidden: bool = False,
    ) -> None:
        self._tree, self._format = tree, format
        self._prefer_html, self._full_links = prefer_html, full_links
        self._show_hidden = show_hidden
        self._chars_left = MAX_TEXT_CHARS
        self.encrypted = False
        self.has_files = False  # uuencoded in the text
        self.has_versions = False  # a multipart/alternative
        self.hidden_chars = self.showable_chars = 0
        self.withheld = ""  # the hidden and doubtful text of the HTML
        self.alternatives: list[Part] = []  # plain parts passed over for HTML

    def render(self, part: Part) -> str:
        pieces = self._pieces(part)
        if not pieces and not self.encrypted and not part.name and not part.children:
            # A message that is one nameless text shows it, whatever its disposition says.
            pieces = [self._leaf(part)] if part.type in _READABLE_TYPES else []
        if len(pieces) == 1:
            text, _, self.hidden_chars, self.showable_chars = pieces[0]
        else:
            self.hidden_chars = sum(piece.hidden_chars for piece in pieces)
            self.showable_chars = sum(piece.showable_chars for piece in pieces)
            in_page = self._format == "html" and any(piece.is_html for piece in pieces)
            texts = [_as_html(p) if in_page else p.text for p in pieces if p.text]
            text = "\n\n".join(texts)
        if len(text) > MAX_TEXT_CHARS:
            self._warn_of_cut()
        return text[:MAX_TEXT_CHARS]

    def _warn_of_cut(self) -> None:
        self._tree.warn(f"The text is too long: at most {MAX_TEXT_CHARS:,} characters are read.")

    def _pieces(self, part: Part) -> list[BodyPiece]:
        if part.type == "text/plain" and not part.name and not part.disposition:
            return [self._leaf(part)]
        if is_encrypted(part):
            self.encrypted = True
            return []
        if not part.children:
            return [self._leaf(part)] if _is_shown(part) else []
        if part.type == "multipart/alternative":
            return self._best_alternative(part)
        pieces: list[BodyPiece] = []
        for child in _in_reading_order(part):
            if child.name and not child.disposition and not child.children and pieces:
                continue  # a text file after the body, from before Content-Disposition
            if part.type == "multipart/related" and pieces and b"content-id" in child.fields:
                continue  # a resource of the page
            pieces += self._pieces(child)
        return pieces

    def _best_alternative(self, part: Part) -> list[BodyPiece]:
        html: list[Part] = []
        plain: list[Part] = []
        for child in part.children:
            has_html = any(leaf.type == "text/html" for leaf in child.leaves())
            (html if has_html else plain).append(child)
        plain.sort(key=lambda child: child.type != "text/plain")
        html.reverse()  # the sender's favourite is last
        self.has_versions = True
        empty: list[BodyPiece] = []
        shown = withheld = ""
        if html and plain and not self._prefer_html:
            other = Renderer(self._tree, "text")
            shown, withheld = other.render(html[0]), other.withheld.strip()
        is_blank = withheld and not shown
        if withheld:  # A preview often repeats the subject, which the reader sees too.
            shown += " " + header_value(self._tree.root.fields.get(b"subject", b""))
        for child in html + plain if self._prefer_html or is_blank else plain + html:
            pieces = self._pieces(child)
            if child in plain and empty and self.withheld:  # It was counted in the HTML.
                pieces = [p._replace(text=without_withheld(p.text, self.withheld)) for p in pieces]
            elif child in plain and withheld:
                pieces = [_without(withheld, shown, piece) for piece in pieces]
            if any(self._is_visible(piece) for piece in pieces):
                if plain and child is not plain[0]:
                    self.alternatives.append(plain[0])
                return empty + pieces
            empty += [piece._replace(text="", is_html=False) for piece in pieces]
        return empty

    def _is_visible(self, piece: BodyPiece) -> bool:
        if piece.is_html and self._format == "html":
            return bool(re.sub(r"<[^<>]*+>|&nbsp;", "", piece.text).strip())
        return bool(piece.text)

    def _leaf(self, part: Part) -> BodyPiece:
        if self._chars_left < 0:
            self._warn_of_cut()
            return BodyPiece("", False, 0)
        text = self._decode(part)
        piece = self._html(text) if part.type == "text/html" else self._plain(part, text)
        self._chars_left -= len(piece.text)
        return piece

    def _content(self, part: Part) -> bytes:
        data, is_cut = without_uuencoded(part, content := part.content())
        self.has_files |= len(data) < len(content)
        if is_cut:
            self._tree.warn("A uuencoded file is damaged or cut short.")
        return data

    def _decode(self, part: Part) -> str:
        data = self._content(part)
        if len(data) > _MAX_PART_BYTES:
            self._warn_of_cut()
            data = data[:_MAX_PART_BYTES]
        label = part.charset
        codec = codec_for(label)
        if not codec and not data.isascii():
            if part.type == "text/html" and (meta := META_CHARSET.search(data, 0, 4096)):
                label = meta[1].decode()
            elif codec is None:
                self._tree.warn("The text's charset is unknown, so it was guessed.")
            else:
                label = self._tree.root.charset
        text = decode(data, label)
        if "\ufffd" in text and b"\xef\xbf\xbd" not in data:
            self._tree.warn("Some characters could not be decoded.")
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        return text

    def _html(self, html: str) -> BodyPiece:
        text, hidden_chars, warnings, showable_chars, withheld = convert_html(
            html, self._format, full_links=self._full_links, show_hidden=self._show_hidden
        )
        self.withheld += withheld and f" {withheld}"
        for warning in warnings:
            self._tree.warn(warning)
        if "-----BEGIN PGP MESSAGE" in html:
            rest, encrypted = _without_ciphertext(convert_html(html, "text").text)
            if encrypted:
                self.encrypted = True
                return BodyPiece(rest.strip(), False, hidden_chars)
        return BodyPiece(text.rstrip(), True, hidden_chars, showable_chars)

    def _plain(self, part: Part, text: str) -> BodyPiece:
        if len(text) > MAX_TEXT_CHARS:
            self._warn_of_cut()
        text, hidden_chars = strip_invisible(text[:MAX_TEXT_CHARS])
        if "-----BEGIN PGP " in text:
            text, encrypted = _without_ciphertext(_without_signature(text))
            self.encrypted |= encrypted
        if part.params.get("format", "").lower() == "flowed":
            text = unflow(text, delete_space=part.params.get("delsp", "").lower() == "yes")
        elif part.type in _ENRICHED_TYPES:
            text = _ENRICHED_MARKUP.sub(lambda markup: "<" if markup[0] == "<<" else "", text)
        return BodyPiece(text.rstrip().lstrip("\n"), False, hidden_chars)


def _is_shown(part: Part) -> bool:
    if part.type in _REPORT_TYPES:
        return True
    if part.disposition == "attachment" or part.type in MESSAGE_TYPES:
        return False
    if part.type in _READABLE_TYPES:
        return True
    # RFC 2046 4.1.4: an unknown kind of text reads as plain text.
    is_data = part.name or part.type in _DATA_TYPES or part.type.endswith(("card", "css", "rtf"))
    return part.type.startswith("text/") and not is_data


def is_encrypted(part: Part) -> bool:
    if part.children:
        # Exchange relabels PGP/MIME as multipart/mixed.
        return part.type == "multipart/encrypted" or any(
            child.type == "application/pgp-encrypted" and child.size() < 100
            for child in part.children[:2]
        )
    if part.is_smime:
        kind = part.params.get("smime-type", "").lower()
        if kind or part.omitted_size is not None:
            return kind.endswith("enveloped-data")
        return cms.is_enveloped(part.content())
    return part.type == "multipart/encrypted"


def _in_reading_order(part: Part) -> list[Part]:
    start = part.params.get("start", "").strip("<> ").encode("latin-1")
    if not start:
        return list(part.children)
    return sorted(  # RFC 2387 3.2
        part.children, key=lambda c: c.fields.get(b"content-id", b"").strip(b"<> \r") != start
    )


def _as_html(piece: BodyPiece) -> str:
    from html import escape

    return piece.text if piece.is_html else f"<pre>{escape(piece.text, quote=False)}</pre>"


def differing_text(tree: MimeTree, alternatives: list[Part], shown: str) -> tuple[str, bool]:
    """The plain text if it has words that `shown` lacks, and whether that merits a warning."""
    plain = "\n\n".join(Renderer(tree, "text", prefer_html=False).render(p) for p in alternatives)
    lowered, shown = plain.lower(), shown.lower()
    # Splitting is several times faster than a regex, and leaves few tokens to look into.
    tokens = set(lowered.split())
    shown_tokens = set(shown.split())
    unmatched = " ".join(tokens - shown_tokens)
    missing = set(_WORD.findall(_URL.sub(" ", unmatched)))
    missing -= shown_tokens
    if missing:
        punctuated = " ".join(filterfalse(str.isalnum, shown_tokens))
        missing.difference_update(_WORD.findall(punctuated))
    if not missing:
        return "", False
    is_stub = len(tokens) <= _STUB_WORDS and _STUB.search(_URL.sub(" ", lowered)) is not None
    substantial = len(missing) >= _WARNING_WORDS and len(missing) * 5 >= len(tokens)
    return plain, not is_stub and (substantial or len(missing) * 2 > len(tokens) > 1)


def without_withheld(plain: str, withheld: str, shown: str = "") -> str:
    """Remove the lines of a plain version that repeat what its HTML version hides."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text.lower()))

    if not (whole := words(withheld)) or not (secret := whole - words(shown)):
        return plain

    def repeats(line: str) -> bool:
        own = words(line)
        return bool(own) and all(
            2 * len(own & each) >= min(len(own), len(each)) for each in (secret, whole)
        )

    return "\n".join(line for line in plain.split("\n") if not repeats(line)).strip("\n")


def _without(withheld: str, shown: str, piece: BodyPiece) -> BodyPiece:
    text = without_withheld(piece.text, withheld, shown)
    return piece._replace(text=text, hidden_chars=piece.hidden_chars + len(piece.text) - len(text))


def unflow(text: str, *, delete_space: bool) -> str:
    """Join the lines that the sender wrapped (RFC 3676 4.1)."""
    pieces: list[str] = []
    open_depth = -1  # the quote depth of a paragraph that goes on
    for line in text.split("\n"):
        if open_depth < 0 and (not line or (line[-1] != " " and line[0] not in "> ")):
            pieces.append("\n" + line)
            continue
        content = line.lstrip(">")
        depth = len(line) - len(content)
        content = content.removeprefix(" ")
        is_signature = content == "-- "
        if depth != open_depth or is_signature:
            pieces.append("\n" + ">" * depth + " " * bool(content) if depth else "\n")
        elif not content:
            pieces.append("\n" + ">" * depth)  # senders often leave a space before a blank line
        flowed = content.endswith(" ") and not is_signature
        pieces.append(content[:-1] if flowed and delete_space else content)
        open_depth = depth if flowed else -1
    return "".join(pieces)[1:]


def _without_ciphertext(text: str) -> tuple[str, bool]:
    """Remove inline PGP messages. Also returns whether there was one."""
    rest, count = _PGP_MESSAGE.subn("", text)
    return rest, count > 0


def _without_signature(text: str) -> str:
    """Clear-signed text as it was before signing (RFC 9580 7)."""
    start = _SIGNED_START.search(text)
    signature = _SIGNATURE.search(text, start.end() - 1) if start else None
    if not start or not signature:
        return text
    signed = ("\n" + text[start.end() : signature.start()]).replace("\n- ", "\n")[1:]
    return text[: start.start()] + signed + text[signature.end() :]
