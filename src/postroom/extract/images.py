"""Pictures, at a size and in a format that a model takes."""

import io

from PIL import Image, ImageOps

from postroom.extract.document import Document, scan_mark
from postroom.extract.limits import IMAGE_BYTES, IMAGE_SIDE, MOST_LISTED, MOST_PIXELS
from postroom.model.errors import LimitExceeded

# Pillow knows many more, and some of those run other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
Image.MAX_IMAGE_PIXELS = None  # `_check` has our own limit


def read_image(data: bytes) -> Document:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    true_type = "image/jpeg" if image.format == "MPO" else image.get_format_mimetype() or ""
    frames = getattr(image, "n_frames", 1)
    if image.format == "TIFF" and frames > 1:  # a fax
        text, scans = "", []
        for page in range(1, min(frames, MOST_LISTED) + 1):
            scans.append((len(text), page))
            text += scan_mark(page) + "\n"
        return Document(text.rstrip(), true_type, pages=frames, scans=tuple(scans))
    _check(image)
    is_small = len(data) <= IMAGE_BYTES and max(image.size) <= IMAGE_SIDE
    is_usual = image.format in ("PNG", "JPEG", "GIF", "WEBP") and image.mode != "CMYK"
    if is_small and is_usual and frames == 1 and image.getexif().get(0x0112, 1) == 1:  # upright
        image.load()  # a broken image would make the model's provider refuse the conversation
        return Document(type=true_type, images=((true_type, data),))
    return Document(type=true_type, images=(bounded(image),))


def draw_frames(data: bytes, numbers: list[int]) -> Document:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    images = []
    for number in numbers:
        image.seek(number - 1)
        _check(image)
        images.append(bounded(image.copy()))
    return Document(images=tuple(images))


def bounded(image: Image.Image) -> tuple[str, bytes]:
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    elif image.mode not in ("L", "RGB", "RGBA"):
        image = image.convert("L" if image.mode == "1" else "RGBA")
    image.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    while True:
        packed = io.BytesIO()
        image.save(packed, "JPEG", quality=75, comment=b"")
        if packed.tell() <= IMAGE_BYTES:
            return "image/jpeg", packed.getvalue()
        image.thumbnail((max(image.size) * 3 // 4,) * 2)


def _check(image: Image.Image) -> None:
    image.draft(None, (IMAGE_SIDE, IMAGE_SIDE))  # a JPEG can be decoded at a fraction of its size
    if image.width * image.height > MOST_PIXELS:
        raise LimitExceeded(f"it unpacks to over {MOST_PIXELS // 10**6} million pixels")
