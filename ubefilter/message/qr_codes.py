"""The texts of the QR codes in an image."""

from collections.abc import Callable, Iterator
from io import BytesIO

import zxingcpp
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from ubefilter.message.attachments import Finding

MAX_PIXELS = 16_000_000
"""A JPEG may have 64 times as many, since it can be decoded at a smaller size."""
SCANNED_PIXELS = 4_000_000
SCANNED_JPEG_SIDE = 1000
MAX_CODES = 10
MIN_SIDE = 21
"""The smallest code has so many modules."""
# A logo is scanned in less time than a fork takes, and at worst in a tenth of a second.
LOGO_BYTES = 48 * 1024
LOGO_PIXELS = 250_000
LOGO_JPEG_SCANS = 20

# Otherwise the comments in a PNG of a logo's size may expand to 48 MiB.
PngImagePlugin.MAX_TEXT_MEMORY = 2 * 1024 * 1024

# Not `Image.open`, which tries forty formats and warns on standard error.
_OPENERS: dict[str, Callable[[BytesIO], Image.Image]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
    "image/bmp": BmpImagePlugin.BmpImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
}


def is_logo(media_type: str, data: bytes) -> bool:
    """Whether it is so small that reading it needs no other bound."""
    # Opening a WebP image already takes the memory for all its pixels.
    if len(data) > LOGO_BYTES or media_type not in _OPENERS or media_type == "image/webp":
        return False
    image = _OPENERS[media_type](BytesIO(data))
    return image.width * image.height <= LOGO_PIXELS and data.count(b"\xff\xda") <= LOGO_JPEG_SCANS


def read_image(media_type: str, data: bytes) -> Iterator[Finding]:
    """Of an animation, only the first frame is read."""
    image = _OPENERS[media_type](BytesIO(data))
    if min(image.size) < MIN_SIDE:
        return
    image.draft("L", (SCANNED_JPEG_SIDE, SCANNED_JPEG_SIDE))
    if (pixels := image.width * image.height) > MAX_PIXELS:
        raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
    if pixels > SCANNED_PIXELS:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.NEAREST)
    if image.mode == "I;16":  # Conversion would clip these greys, and not scale them.
        image = image.point(lambda grey: grey / 256)
    if not image.has_transparency_data:
        yield from scan(image.convert("L"))
        return
    # A code may be black on a clear ground, which is often stored as black too.
    image, page = image.convert("LA"), Image.new("L", image.size, "white")
    page.paste(image.getchannel("L"), mask=image.getchannel("A"))
    del image  # The scanner needs the memory.
    yield from scan(page)


def scan(image: object) -> list[Finding]:
    """`image` is one of Pillow's, or an array of greys."""
    codes = zxingcpp.read_barcodes(image, zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode))
    return [("code", code.text) for code in codes[:MAX_CODES]]
