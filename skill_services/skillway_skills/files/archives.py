"""Refuses a zip archive, such as an xlsx or docx file, that would expand hugely."""

import io
import zipfile
import zlib

from skillway import SkillError

MAX_EXPANSION = 100  # Office files expand 5 to 20 times.
_ALWAYS_ALLOWED = 16 * 2**20
_NEVER_ALLOWED = 2**30


def check_archive(data: bytes, subject: str) -> None:
    """Raise unless `data` is a sound archive of a plausible size. `subject` names the file."""
    limit = min(max(_ALWAYS_ALLOWED, MAX_EXPANSION * len(data)), _NEVER_ALLOWED)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if (size := sum(member.file_size for member in members)) > limit:
                raise SkillError(
                    "TOO_LARGE",
                    f"{subject} would expand from {len(data):,} to {size:,} bytes, and the limit "
                    f"is {limit:,}. If it is a real document, split it.",
                )
            if any(member.flag_bits & 1 for member in members):
                raise SkillError("ENCRYPTED", f"{subject} has a password. Save a copy without one.")
            if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
                raise zipfile.BadZipFile("it is compressed in a way that no document is")
            # A size may be a lie. `zipfile` stops there, and then the checksum does not match.
            for member in members:
                with archive.open(member) as content:
                    while content.read(2**20):
                        pass
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise SkillError(
            "CORRUPT", f"{subject} is damaged ({error}). Save it again, or use another copy."
        ) from None
