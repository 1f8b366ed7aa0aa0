"""Writes small PDF files, in English and Chinese."""

_FONT = (
    b"<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts["
    b"<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 4>>>>]>>"
)
# Hashes that no password gives.
_LOCK = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%b>/U<%b>>>" % ((b"ab" * 32,) * 2)


def pdf(*pages: str | bytes, locked: bool = False) -> bytes:
    """A page is its text, or the bytes of a deflated content stream."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * n) for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%b]/MediaBox[0 0 612 792]>>" % (len(pages), kids),
        _FONT,
    ]
    for page in pages:
        content, packing = (
            (page, b"/Filter/FlateDecode") if isinstance(page, bytes) else (_drawn(page), b"")
        )
        objects += [
            b"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>"
            % (len(objects) + 2),
            b"<</Length %d%b>>stream\n%b\nendstream" % (len(content), packing, content),
        ]
    file, table = bytearray(b"%PDF-1.4\n"), [b"0000000000 65535 f \n"]
    for number, body in enumerate(objects, 1):
        table.append(b"%010d 00000 n \n" % len(file))
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"<</Size %d/Root 1 0 R%b>>" % (len(table), _LOCK * locked)
    ending = b"xref\n0 %d\n%btrailer\n%b\nstartxref\n%d\n%%%%EOF\n"
    return bytes(file) + ending % (len(table), b"".join(table), trailer, len(file))


def _drawn(text: str) -> bytes:
    lines = (b"<%b>'" % line.encode("utf-16-be").hex().encode() for line in text.splitlines())
    return b"BT /F 6 Tf 12 TL 20 780 Td %b ET" % b" ".join(lines)
