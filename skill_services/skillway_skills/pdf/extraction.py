"""Takes the text out of a PDF. Run it `isolated`, also since PDFium is not thread-safe."""

from typing import Any

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

# PDFium ends lines with CR LF, and writes a hyphen at the end of one as a control character.
_TIDY = str.maketrans({"\r": None, "\x02": "-\n", "\0": None})


def extract(data: bytes, ranges: list[tuple[int, int]], max_size: int) -> dict[str, Any]:
    """The page count, and the pages in `ranges`, up to the one that passes `max_size` bytes."""
    pages: list[tuple[int, str]] = []
    try:
        document = pypdfium2.PdfDocument(data)
        for number in range(1, len(document) + 1):
            if max_size >= 0 and any(first <= number <= last for first, last in ranges):
                page = document[number - 1]
                text = page.get_textpage().get_text_bounded().translate(_TIDY).strip()
                page.close()
                pages.append((number, text))
                max_size -= len(text.encode())
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
        return {"problem": "ENCRYPTED" if locked else "CORRUPT"}
    return {"count": len(document), "pages": pages}
