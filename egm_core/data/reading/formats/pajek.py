"""Pajek's networks. networkx misreads those that list neighbours, or mix arcs with edges."""

import re
from collections.abc import Iterator, Sequence

from egm_core.data import checks
from egm_core.data.reading.formats.naming import told_apart
from egm_core.data.reading.formats.networks import Edge, Network
from egm_core.data.reading.formats.text import Text
from egm_core.data.reading.frame import check_fields
from egm_core.data.reading.words import tidy
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_SAMPLE_CHARACTERS = 100_000
_START = re.compile(r"(?:\s++|[%#].*+|/\*.*+|\*(?:network|description).*+)*+\*vertices\s+\d", re.I)
_FIELD = re.compile(r'"([^"]*+)"|(\S++)')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.I)
_OF_EDGES = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_TITLES = ("*network", "*description")

Line = tuple[int, list[str]]  # Its number in the file, and its fields.
Section = tuple[Line, list[Line]]  # The line that opens it, and the others.


def is_pajek(text: str) -> bool:
    return bool(_START.match(text[:_SAMPLE_CHARACTERS]))


def read_pajek(decoded: Text) -> Network:
    """The first network of the file. Its relations are added up."""
    text = decoded.text
    check_fields(text.count("\n") + text.count(" ") + text.count("\t"))
    (opening, vertices), *sections = _sections(text)
    n_nodes, n_first = _sizes(opening)
    names = [""] * n_nodes
    for number, fields in vertices:
        names[_node(fields[0], n_nodes, number)] = tidy(fields[1]) if fields[1:] else ""
    labels = told_apart(names, checks.one_label_each(None, n_nodes, "rows"))
    edges: list[Edge] = []
    notes = list(decoded.notes)
    relations = set()
    for (_, (keyword, *about)), lines in sections:
        if (keyword := keyword.lower()) not in _OF_EDGES:
            message = f"Only the first network was read, and nothing from {keyword[:40]!r} on."
            notes.append(Note(code="lines_skipped", message=message))
            break
        relations.add(" ".join(about))
        edges += _edges_in(keyword, lines, n_nodes, n_first)
    if len(relations - {""}) > 1:
        message = f"The relations {quoted(sorted(relations - {''}))} were added up."
        notes.append(Note(code="lines_added_up", message=message))
    kinds = [{"bipartite": 0}, {"bipartite": 1}] if n_first else [{}, {}]
    facts = [kinds[k >= n_first] for k in range(n_nodes)]
    source = {"format": "pajek", "encoding": decoded.encoding}
    return Network(labels, list(facts), edges, source, notes)


def _sections(text: str) -> list[Section]:
    """From *Vertices on."""
    sections: list[Section] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith(("%", "#", "/*")):
            continue
        fields = [a or b for a, b in _FIELD.findall(line)] if '"' in line else line.split()
        if line.startswith("*") and (sections or not line.lower().startswith(_TITLES)):
            sections.append(((number, fields), []))
        elif sections:
            sections[-1][1].append((number, fields))
    return sections


def _sizes(opening: Line) -> tuple[int, int]:
    """The number of nodes, and in a two-mode network that of the first kind, or else 0."""
    number, (_, *fields) = opening
    sizes = [int(text) for text in fields[:2] if text.isdecimal() and len(text) < 20]
    if not sizes or not sizes[0] or sizes[-1] > sizes[0]:
        raise _fault(number, "does not give the number of vertices")
    checks.check_size(sizes[0], sizes[0], 0)
    return sizes[0], sizes[1] if sizes[1:] and sizes[1] < sizes[0] else 0


def _edges_in(keyword: str, lines: Sequence[Line], n_nodes: int, n_first: int) -> Iterator[Edge]:
    if keyword == "*matrix":
        yield from _matrix(lines, n_nodes, n_first)
        return
    for number, (first, *others) in lines:
        start = _node(first, n_nodes, number)
        weight = None
        if not keyword.endswith("list"):
            if not others:
                raise _fault(number, "has one vertex, and an edge needs two")
            if others[1:] and not others[1].isalpha():  # A word begins the edge's looks.
                weight = _weight(others[1], number)
            others = others[:1]
        for end in (_node(other, n_nodes, number) for other in others):
            yield start, end, weight
            if keyword.startswith("*edges") and start != end:
                yield end, start, weight


def _matrix(lines: Sequence[Line], n_nodes: int, n_first: int) -> Iterator[Edge]:
    """A row may run over several lines. That of two kinds has the first by the second."""
    n_rows = n_first or n_nodes
    n_columns = n_nodes - n_first
    if (size := sum(len(fields) for _, fields in lines)) != n_rows * n_columns:
        raise UnreadableFileError(
            f"The Pajek file's matrix needs {n_rows:,} rows of {n_columns:,} numbers, and has "
            f"{size:,} numbers. Correct it."
        )
    weights = (_weight(text, number) for number, fields in lines for text in fields)
    for k, weight in enumerate(weights):
        if weight:
            yield k // n_columns, n_first + k % n_columns, weight


def _node(text: str, n_nodes: int, line: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= n_nodes):
        raise _fault(line, f"has {text[:40]!r}, which is not a vertex from 1 to {n_nodes:,}")
    return int(text) - 1


def _weight(text: str, line: int) -> float:
    if len(text) > 100 or not _NUMBER.fullmatch(text) or float(text) < 0:
        raise _fault(line, f"has {text[:40]!r}, which is not a weight of 0 or more")
    return float(text)


def _fault(line: int, cause: str) -> UnreadableFileError:
    return UnreadableFileError(f"Line {line} of the Pajek file {cause}. Correct it.")
