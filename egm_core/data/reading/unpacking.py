"""Compressed files and archives, opened only as far as a limit."""

import gzip
import io
import zipfile
import zlib

from egm_core.schema.errors import TableTooLargeError, UnreadableFileError

MOST_BYTES = 200_000_000


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def gunzipped(data: bytes, most: int) -> bytes:
    """As it is, if it is not gzip."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            plain = file.read(most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFileError(f"The gzip data is damaged or cut short: {error}.") from None
    _check(len(plain), most)
    return plain


def members(data: bytes, most: int) -> dict[str, bytes]:
    """A zip archive's files, without the ones that macOS adds."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = [info for info in archive.infolist() if not info.is_dir()]
            _check(sum(info.file_size for info in files), most)
            hidden = ("__MACOSX/", ".DS_Store")
            return {
                info.filename: archive.read(info)
                for info in files
                if not any(part in info.filename for part in hidden)
            }
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError) as error:
        raise UnreadableFileError(f"The archive or workbook cannot be opened: {error}.") from None


def _check(size: int, most: int) -> None:
    if size > most:
        raise TableTooLargeError(f"Unpacked, the file is past the limit of {most:,} bytes.")
