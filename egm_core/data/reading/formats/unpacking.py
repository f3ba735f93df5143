"""Compressed files, archives and folders, opened only as far as a limit."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from egm_core.schema.errors import TableTooLargeError, UnreadableFileError

MOST_BYTES = 200_000_000

_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$)")
_DAMAGED = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error),
    *(NotImplementedError, RuntimeError, EOFError, OSError, ValueError),
)


def check_bytes(size: int, most: int) -> None:
    if size > most:
        raise TableTooLargeError(f"Unpacked, the file is past the limit of {most:,} bytes.")


def decompressed(data: bytes, most: int) -> bytes:
    """As it is, if it is not gzip, bzip2 or xz."""
    if re.match(rb"BZh[1-9]1AY&SY", data[:10]):
        return _unpacked(bz2.BZ2File(io.BytesIO(data)), "bzip2", most)
    if data.startswith(b"\xfd7zXZ\0"):
        return _unpacked(lzma.LZMAFile(io.BytesIO(data)), "xz", most)
    return gunzipped(data, most)


def gunzipped(data: bytes, most: int) -> bytes:
    """As it is, if it is not gzip."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    return _unpacked(gzip.GzipFile(fileobj=io.BytesIO(data)), "gzip", most)


def _unpacked(file: io.BufferedIOBase, compression: str, most: int) -> bytes:
    try:
        with file:
            plain = file.read(most + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        message = f"The {compression} data is damaged or cut short: {error}."
        raise UnreadableFileError(message) from None
    check_bytes(len(plain), most)
    return plain


def members(data: bytes, most: int) -> dict[str, bytes] | None:
    """A zip or tar archive's files, without those that the system adds. None if it is neither."""
    try:
        if data.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                files = [info for info in archive.infolist() if not info.is_dir()]
                check_bytes(sum(info.file_size for info in files), most)
                found = {info.filename: _unzipped(archive, info) for info in files}
        elif data[257:263] in (b"ustar\0", b"ustar "):
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
                entries = [info for info in tar if info.isfile()]
                check_bytes(sum(info.size for info in entries), most)
                found = {
                    info.name: file.read() for info in entries if (file := tar.extractfile(info))
                }
        else:
            return None
    except (TableTooLargeError, UnreadableFileError):
        raise
    except _DAMAGED as error:
        raise UnreadableFileError(f"The archive or workbook cannot be opened: {error}.") from None
    return {name: content for name, content in found.items() if not _HIDDEN.search(name)}


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableFileError(  # zipfile cannot unpack the others a little at a time.
            f"{info.filename!r} is not compressed with Deflate. Zip it with the usual settings."
        )
    with archive.open(info) as file:
        return file.read(info.file_size + 1)


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def bytes_at(path: Path, most: int) -> bytes:
    """A file's own, or a folder's files as an archive."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    check_bytes(sum(file.stat().st_size for file in files), most)
    if not path.is_dir():
        return path.read_bytes()
    if not files:
        raise UnreadableFileError(f"The folder {path.name!r} holds no files.")
    return zipped({file.name: file.read_bytes() for file in files})
