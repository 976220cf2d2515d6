"""What a PDF says and where it leads. Call it only through `isolated`."""

import ctypes
import math
from collections.abc import Iterator
from itertools import islice, repeat

import pypdfium2
import pypdfium2.raw as pdfium

from ubefilter.message.attachments import Finding
from ubefilter.message.qr_codes import SCANNED_PIXELS, read_image, scan

MAX_PAGES = 20
MAX_PAGE_CHARS = 20_000
MAX_PAGE_LINKS = 100
MAX_LINK_BYTES = 4000
SCANNED_PAGES = 3
SCANNED_SIDE = 1700
"""Pixels along a page's longer side, which for A4 is 145 to the inch."""

_WITH_IMAGES = frozenset({pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_FORM})


def read_pdf(data: bytes) -> Iterator[Finding]:
    """The codes come last, since drawing a page takes longest."""
    with pypdfium2.PdfDocument(data) as document:
        yield from _read(document)


def _read(document: pypdfium2.PdfDocument) -> Iterator[Finding]:
    # Most have one page, which is then parsed only once. Several might not fit in memory.
    only = document[0] if len(document) == 1 else None
    for number in range(min(len(document), MAX_PAGES)):
        page = only or document[number]
        yield from (("link", link) for link in islice(_links(document, page), MAX_PAGE_LINKS))
        text = page.get_textpage()
        yield "text", text.get_text_range(0, min(text.count_chars(), MAX_PAGE_CHARS))
        (text if only else page).close()
    for number in range(min(len(document), SCANNED_PAGES)):
        page = only or document[number]
        yield from _large_images(page)
        bitmap = page.render(SCANNED_SIDE / max(page.get_size()), grayscale=True)
        yield from scan(bitmap.to_numpy())
        bitmap.close()
        page.close()
    if len(document) > MAX_PAGES:
        raise ValueError(f"only its first {MAX_PAGES} pages are read")


def _large_images(page: pypdfium2.PdfPage) -> Iterator[Finding]:
    """PDFium would decode a scanned sheet whole, and for want of memory leave the page blank."""
    # The library's own walk makes a Python object of each word on the page.
    objects = map(
        pdfium.FPDFPage_GetObject, repeat(page.raw), range(pdfium.FPDFPage_CountObjects(page))
    )
    if _WITH_IMAGES.isdisjoint(map(pdfium.FPDFPageObj_GetType, objects)):
        return
    for image in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]):
        if math.prod(image.get_px_size()) > SCANNED_PIXELS and image.get_filters() == ["DCTDecode"]:
            yield from read_image("image/jpeg", bytes(image.get_data()))
            pdfium.FPDFPageObj_SetIsActive(image, False)


def _links(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    at, link = ctypes.c_int(), pdfium.FPDF_LINK()
    while pdfium.FPDFLink_Enumerate(page, at, link):
        action = pdfium.FPDFLink_GetAction(link)
        if action and (size := pdfium.FPDFAction_GetURIPath(document, action, None, 0)):
            target = ctypes.create_string_buffer(size)
            pdfium.FPDFAction_GetURIPath(document, action, target, size)
            yield target.value[:MAX_LINK_BYTES].decode(errors="replace").strip()
