"""Many fits' frames, one under another, each line with what tells its fit from the others."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from egm_core.analysis.result import Result
from egm_core.notebook import frames
from egm_core.notebook.frames import Columns
from egm_core.output.exports import Dialect, as_xlsx, csv_text
from egm_core.output.listings import Listing
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError

StackedFrame = Literal["summary", "points", "coefficients", "details"]
Kinds = dict[str, set[str]]  # For each column, the names of its values' types.

_NO_KIND = type(None).__name__
# Each frame's own columns, which it has even with no lines, and the type of their values.
_OWN: dict[StackedFrame, dict[str, str]] = {
    "summary": {
        "status": "str",
        "deviance": "float",
        "df": "int",
        "estimator": "str",
        "notes": "str",
        "error": "str",
    },
    "points": {"side": "str", "label": "str"},
    "coefficients": {"term": "str", "label": "str", "index": "int"},
    "details": {"part": "str", "label": "str"},
}


class Member(NamedTuple):
    """One of the fits."""

    metadata: Mapping[str, Any]
    status: str
    result: bytes | None = None  # As JSON.
    error: str | None = None
    id: str | None = None  # On a service.


class _Headline(BaseModel):
    """What a summary needs of a result. To build the rest would take several times as long."""

    deviance: float
    df: int
    estimator: str
    notes: list[Note]


def _summary(member: Member) -> Columns:
    line: dict[str, Any] = dict.fromkeys(_OWN["summary"])
    line |= {"status": member.status, "error": member.error}
    if member.result:
        headline = _Headline.model_validate_json(member.result)
        codes = dict.fromkeys(note.code for note in headline.notes)
        line |= headline.__dict__ | {"notes": " ".join(codes)}
    return {name: [value] for name, value in line.items()}


def _columns_of(frame: StackedFrame, member: Member) -> Columns:
    """None for a fit that has no such lines."""
    if frame == "summary":
        return _summary(member)
    if not member.result:
        return {}
    try:
        columns: Columns = getattr(frames, frame)(Result.model_validate_json(member.result))
    except InvalidModelError:
        return {}
    return {name.replace(" ", "_"): values for name, values in columns.items()}


@dataclass
class Stack:
    """Some lines. A column that a fit lacks has None there."""

    n_lines: int = 0
    metadata: Columns = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)

    @classmethod
    def of(cls, frame: StackedFrame, members: Iterable[Member]) -> "Stack":
        stack = cls()
        for member in members:
            if columns := _columns_of(frame, member):
                n_lines = len(next(iter(columns.values())))
                about = {name: [value] * n_lines for name, value in member.metadata.items()}
                ids = {"id": [member.id] * n_lines} if member.id else {}
                stack._extend(stack.metadata, about)
                stack._extend(stack.columns, ids | columns)
                stack.n_lines += n_lines
        for values in (*stack.metadata.values(), *stack.columns.values()):
            values += [None] * (stack.n_lines - len(values))
        return stack

    def _extend(self, held: Columns, more: Columns) -> None:
        for name, values in more.items():
            column = held.setdefault(name, [])
            column += [None] * (self.n_lines - len(column))
            column += values

    def pieces(self, most_lines: int) -> Iterator["Stack"]:
        for first in range(0, self.n_lines, most_lines):
            lines = slice(first, first + most_lines)
            metadata, columns = (
                {name: values[lines] for name, values in group.items()}
                for group in (self.metadata, self.columns)
            )
            yield Stack(min(most_lines, self.n_lines - first), metadata, columns)


class Heading(BaseModel):
    """The columns of some stacks that make one frame. It must be whole before a line is written."""

    frame: StackedFrame
    metadata: Kinds = {}
    columns: Kinds = {}

    @classmethod
    def of(cls, frame: StackedFrame, stack: Stack, *, with_ids: bool = False) -> "Heading":
        own = {"id": "str"} if with_ids else {}
        heading = cls(frame=frame)
        heading.columns = {name: {kind} for name, kind in (own | _OWN[frame]).items()}
        metadata, columns = map(_kinds_in, (stack.metadata, stack.columns))
        heading.include(cls(frame=frame, metadata=metadata, columns=columns))
        return heading

    def include(self, other: "Heading") -> None:
        for ours, theirs in ((self.metadata, other.metadata), (self.columns, other.columns)):
            for name, kinds in theirs.items():
                ours.setdefault(name, set()).update(kinds)

    def _arranged(self, metadata: Mapping[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
        """Under the frame's names and in its order, with None for a column that is lacking."""
        has_id_first = self.frame == "summary" and "id" in self.columns
        arranged = {"id": columns.get("id")} if has_id_first else {}
        for name in self.metadata:
            shown = name
            while shown in self.columns or (shown != name and shown in self.metadata):
                shown = f"metadata_{shown}"
            arranged[shown] = metadata.get(name)
        return arranged | {name: columns.get(name) for name in self.columns}

    def _filled(self, stack: Stack) -> Columns:
        arranged = self._arranged(stack.metadata, stack.columns)
        return {name: values or [None] * stack.n_lines for name, values in arranged.items()}

    def csv(self, stack: Stack | None, dialect: Dialect) -> bytes:
        """The stack's lines, or with None the line of names."""
        if stack is None:
            return csv_text([self._arranged({}, {})], dialect).encode()
        return csv_text(zip(*self._filled(stack).values(), strict=True), dialect).encode()

    def records(self, stack: Stack) -> list[dict[str, Any]]:
        columns = self._filled(stack)
        lines = zip(*columns.values(), strict=True)
        return [dict(zip(columns, line, strict=True)) for line in lines]

    def arrow(self, stack: Stack) -> Any:
        """A table with the same types, whichever stack it is of."""
        import pyarrow  # It is slow to import.

        kinds = self._arranged(self.metadata, self.columns)
        columns = self._filled(stack).items()
        return pyarrow.table({name: _array(values, kinds[name]) for name, values in columns})

    def xlsx(self, stack: Stack) -> bytes:
        (first, labels), *others = self._filled(stack).items()
        return as_xlsx([Listing(self.frame, labels, dict(others))], of_labels=first)


def _kinds_in(columns: Columns) -> Kinds:
    return {
        name: {kind.__name__ for kind in set(map(type, values))} - {_NO_KIND}
        for name, values in columns.items()
    }


def _array(values: list[Any], kinds: set[str]) -> Any:
    """Values of several kinds become text, unless all are numbers."""
    import pyarrow

    if kinds == {"int"}:
        return pyarrow.array(values, pyarrow.int64())
    if kinds <= {"int", "float"}:
        return pyarrow.array(values, pyarrow.float64())
    if kinds == {"bool"}:
        return pyarrow.array(values, pyarrow.bool_())
    if len(kinds) == 1 and kinds.isdisjoint({"str", "list", "dict"}):
        return pyarrow.array(values)  # Such as the dates of a frame's own `by`.
    texts = [
        value if value is None or isinstance(value, str) else to_json(value, fallback=str).decode()
        for value in values
    ]
    return pyarrow.array(texts, pyarrow.string())
