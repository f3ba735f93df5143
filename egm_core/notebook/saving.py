"""A fit or a comparison in one file: its table's archive, with the results added as JSON."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from egm_core.analysis.ranking import Summary
from egm_core.analysis.result import Result
from egm_core.data import packing
from egm_core.data.reading import Reading, ReadOptions
from egm_core.data.reading.formats import packed, unpacking
from egm_core.notebook.frames import Library
from egm_core.notebook.source import Source
from egm_core.notebook.whole_numbers import Side
from egm_core.schema.base import Report
from egm_core.schema.errors import UnreadableFileError

FilePath = str | os.PathLike[str]

_MEMBER = "results.json"
_MOST_BYTES = 8_000_000_000  # More than the largest table and its result.


class Saved(Report):
    results: list[Result | None]
    summary: Summary | None
    reading: Reading | None
    roles: dict[str, Any]
    library: Library | None
    numbered: list[Side] = []


def archived(source: Source, results: list[Any], summary: Summary | None = None) -> bytes:
    """What `save` writes."""
    roles = ReadOptions(**source.roles).model_dump(exclude_unset=True)
    saved = Saved(
        results=results,
        summary=summary,
        reading=source.reading,
        roles=roles,
        library=source.library,
        numbered=list(source.numbered),
    )
    with zipfile.ZipFile(file := io.BytesIO(packing.pack(source.table)), "a") as archive:
        archive.writestr(_MEMBER, saved.model_dump_json(), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def save(
    path: FilePath, source: Source, results: list[Any], summary: Summary | None = None
) -> None:
    """An earlier file of that name is replaced only by a whole one."""
    content = archived(source, results, summary)
    draft = Path(f"{os.fspath(path)}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def opened(path: FilePath) -> tuple[Source, Saved]:
    files = unpacking.members(data := Path(path).read_bytes(), _MOST_BYTES) or {}
    if not (packed.is_packed(files) and _MEMBER in files):
        raise UnreadableFileError(f"{os.fspath(path)!r} is not a file that `save` wrote.")
    table = packed.read_packed(data, ReadOptions())[0]
    try:
        saved = Saved.model_validate_json(files[_MEMBER])
    except ValidationError as error:
        raise UnreadableFileError(f"The saved results are damaged: {error}") from None
    return Source(table, saved.reading, saved.roles, saved.library, saved.numbered), saved
