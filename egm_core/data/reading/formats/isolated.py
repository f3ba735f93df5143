"""Call a native parser where it can do no harm.

A damaged SPSS file can crash ReadStat, and calamine allocates whatever extent a sheet claims. In a
process of their own, either is a refusal, and not the end of the user's notebook.
"""

import os
import pickle
import re
import subprocess
import sys
from typing import Any, Literal

from egm_core.data.reading.formats import native_process
from egm_core.data.reading.formats.unpacking import check_bytes
from egm_core.data.reading.frame import check_fields
from egm_core.schema import limits
from egm_core.schema.errors import TableTooLargeError, UnreadableFileError

_OUT_OF_MEMORY = re.compile(r"MemoryError|memory allocation of")  # As Python and Rust say it.


def parsed_apart(
    parser: Literal["sheets", "variables"], noun: str, data: bytes, most_bytes: int, *more: Any
) -> list[dict[str, Any]]:
    """What that function of `native_process` gives. `noun` names the file in a refusal."""
    memory_bytes = max(limits.PARSER_MEMORY_FACTOR * most_bytes, limits.MIN_PARSER_BYTES)
    seconds = max(most_bytes // limits.PARSER_BYTES_A_SECOND, limits.MIN_PARSER_SECONDS)
    arguments = (data, limits.MAX_FIELDS, most_bytes, *more)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",  # Each thread's buffer would count against the memory.
    }
    ended = subprocess.run(
        [sys.executable, "-P", native_process.__file__],
        input=pickle.dumps((parser, arguments, memory_bytes, seconds)),
        capture_output=True,
        env=environment,
        check=False,
    )
    if ended.returncode:
        raise _failure(ended.stderr.decode(errors="replace"), noun, memory_bytes)
    outcome, content = pickle.loads(ended.stdout)
    if outcome == "fields":
        check_fields(limits.MAX_FIELDS + 1)
    if outcome == "bytes":
        check_bytes(most_bytes + 1, most_bytes)
    if outcome == "damaged":
        raise UnreadableFileError(
            f"The {noun} cannot be read: {content!r}. Save it again, with no password."
        )
    found: list[dict[str, Any]] = content
    return found


def _failure(complaint: str, noun: str, memory_bytes: int) -> Exception:
    """Why the process gave no answer, from what it wrote as it ended."""
    if _OUT_OF_MEMORY.search(complaint):
        return TableTooLargeError(
            f"The {noun} needs more than {memory_bytes:,} bytes of memory to open. Remove what is "
            "not needed, such as cells far from the table, or save it as CSV."
        )
    if lacking := re.search(r"^(ImportError|ModuleNotFoundError): .*", complaint, re.M):
        return ImportError(lacking[0])
    return UnreadableFileError(f"The {noun} is damaged, and stopped its parser. Save it again.")
