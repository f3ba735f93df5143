"""A batch's summary, or its members' frames one under another, as a file of any size.

The columns are those of all the members, so none can be written until every member has been read.
Helpers turn a few members at a time into lines, which wait on disk and are then sent in pieces.
"""

import codecs
import io
import shutil
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Literal

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from egm_core.notebook.stacking import Heading, Member, Stack, StackedFrame
from egm_core.output.exports import Dialect
from egm_service.api.computing import Computer
from egm_service.api.desk import Desk
from egm_service.api.spools import Spool
from egm_worker.store import BatchRecord, JobRecord
from egm_worker.store.pieces import size_of

Streamed = Literal["csv", "parquet", "json"]

_BLOCK_BYTES = 1_500_000  # Of results. It keeps a helper within what small work may read.
_PIECE_LINES = 2_000  # What one of the API's own threads writes at a time.
_GROUP_BYTES = 8_000_000  # Of a Parquet row group, before it is compressed.


class _Block(BaseModel):
    """The first line of a helper's answer. Each of the others is a Stack."""

    heading: Heading
    n_members: int


def _member(desk: Desk, job: JobRecord) -> Member:
    result = job.result and desk.whole(job.result)
    error = job.failure.message if job.failure else None
    return Member(job.metadata, job.status.value, result, error, job.id)


def _block(desk: Desk, batch_id: str, frame: StackedFrame, wanted: range) -> bytes:
    """Of the first few of the wanted members."""
    members: list[Member] = []
    size = 0
    for job in next(desk.stores.batches.members(desk.tenant, batch_id, wanted)):
        size += size_of(job.result or b"")
        if members and size > _BLOCK_BYTES:
            break
        members.append(_member(desk, job))
    stack = Stack.of(frame, members)
    block = _Block(heading=Heading.of(frame, stack, with_ids=True), n_members=len(members))
    return b"".join(to_json(line) + b"\n" for line in (block, *stack.pieces(_PIECE_LINES)))


def workbook(desk: Desk, batch_id: str) -> bytes:
    """The summary. A workbook cannot be written in pieces, but it has only a line a member."""
    batches = desk.stores.batches
    every = range(batches.get(desk.tenant, batch_id).size)
    jobs = (job for some in batches.members(desk.tenant, batch_id, every) for job in some)
    stack = Stack.of("summary", (_member(desk, job) for job in jobs))
    return Heading.of("summary", stack, with_ids=True).xlsx(stack)


class Stacks:
    """All of a batch's lines, waiting to be sent once."""

    def __init__(self, compute: Computer, frame: StackedFrame) -> None:
        self._compute = compute
        self._heading = Heading(frame=frame)
        self._lines = Spool()

    async def gather(self, batch: BatchRecord) -> None:
        done = 0
        try:
            while done < batch.size:
                wanted = range(done, batch.size)
                answer = await self._compute(_block, batch.id, self._heading.frame, wanted)
                done += await self._compute.in_thread(partial(self._take, answer))
        except BaseException:
            self._lines.close()
            raise

    def _take(self, answer: Spool) -> int:
        """How many members it was of."""
        with answer:
            answer.seek(0)
            block = _Block.model_validate_json(answer.readline())
            shutil.copyfileobj(answer, self._lines)
        self._heading.include(block.heading)
        return block.n_members

    async def sent(self, kind: Streamed, dialect: Dialect) -> AsyncIterator[bytes]:
        pieces = {"csv": self._csv(dialect), "parquet": self._parquet(), "json": self._json()}[kind]
        with self._lines:
            while (piece := await self._compute.in_thread(partial(next, pieces, None))) is not None:
                yield piece

    def _stacks(self) -> Iterator[Stack]:
        self._lines.seek(0)
        return (Stack(**from_json(line)) for line in self._lines)

    def _csv(self, dialect: Dialect) -> Iterator[bytes]:
        # Excel needs the mark to read UTF-8, and a simple parser would take it for part of a name.
        is_ascii = all(piece.isascii() for piece in self._lines.pieces())
        yield (b"" if is_ascii else codecs.BOM_UTF8) + self._heading.csv(None, dialect)
        yield from (self._heading.csv(stack, dialect) for stack in self._stacks())

    def _json(self) -> Iterator[bytes]:
        yield b"["
        for k, stack in enumerate(self._stacks()):
            yield b"," * bool(k) + to_json(self._heading.records(stack))[1:-1]
        yield b"]"

    def _parquet(self) -> Iterator[bytes]:
        import pyarrow  # It is slow to import.
        from pyarrow import parquet

        sink = _Sink()
        group = [self._heading.arrow(Stack())]
        size = 0
        with parquet.ParquetWriter(sink, group[0].schema) as writer:
            for stack in self._stacks():
                group.append(self._heading.arrow(stack))
                size += group[-1].nbytes
                if size > _GROUP_BYTES:
                    writer.write_table(pyarrow.concat_tables(group))
                    del group[1:]
                    size = 0
                yield sink.taken()
            writer.write_table(pyarrow.concat_tables(group))
        yield sink.taken()


class _Sink(io.RawIOBase):
    """A file that holds only what has not been sent yet."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def taken(self) -> bytes:
        data = b"".join(self._pieces)
        self._pieces.clear()
        return data
