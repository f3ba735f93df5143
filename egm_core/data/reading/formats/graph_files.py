"""GML, GraphML and GEXF, which networkx reads."""

import io
import re
import warnings
from typing import Any

from egm_core.data import checks
from egm_core.data.reading.formats.naming import told_apart
from egm_core.data.reading.formats.networks import Network
from egm_core.data.reading.formats.text import Text
from egm_core.data.reading.words import tidy
from egm_core.data.records import text_of
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import TableTooLargeError, UnreadableFileError, quoted

_SAMPLE_CHARACTERS = 100_000
_PROLOGUE = r"(?:\s++|<\?[^>]*+>|<!--.*?-->|<!DOCTYPE[^>\[]*+(?:\[[^\]]*+\])?\s*+>)*+"
_STARTS = {
    "GraphML": re.compile(rf"{_PROLOGUE}<(\w+:)?graphml\b", re.S),
    "GEXF": re.compile(rf"{_PROLOGUE}<(\w+:)?gexf\b", re.S),
    "GML": re.compile(r'(?:\s++|#.*+|(?!graph\b)\w++[ \t]++(?:"[^"]*+"|[\d.]++))*+graph\s*+\['),
}
_PARTS = re.compile(r"<(?:node|edge)\b|\b(?:node|edge)\s*+\[")
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_WEIGHTS = ("weight", "value", "count")  # In order of preference, and in any case.
_NAMES = ("name", "label")


def graph_kind(text: str) -> str | None:
    """The format's name, if it is one of these."""
    start = text[:_SAMPLE_CHARACTERS]
    return next((kind for kind, pattern in _STARTS.items() if pattern.match(start)), None)


def read_graph_file(kind: str, decoded: Text, count: str | None) -> Network:
    """`count` names the attribute that holds the edges' weights."""
    if sum(1 for _ in _PARTS.finditer(decoded.text)) > limits.MAX_GRAPH_PARTS:
        raise TableTooLargeError(
            f"The {kind} file has more than {limits.MAX_GRAPH_PARTS:,} nodes and edges. Save it "
            "as a list of edges in CSV or Parquet."
        )
    graph = _parsed(kind, decoded.text)
    if not graph.number_of_edges():
        raise UnreadableFileError(f"The {kind} file has no edge, so there is nothing to fit.")
    checks.check_size(len(graph), len(graph), 0)
    numeric = dict.fromkeys(
        name
        for *_, attributes in graph.edges(data=True)
        for name, value in attributes.items()
        if isinstance(value, int | float) and name != "id"
    )
    given = {name for *_, attributes in graph.edges(data=True) for name in attributes}
    named = (name for weight in _WEIGHTS for name in sorted(given) if name.lower() == weight)
    weight = count or next(named, "weight")
    source = {"format": kind.lower(), "encoding": decoded.encoding}
    network = Network.of(graph, _labels(graph), weight, source)
    default = graph.graph.get("edge_default", {}).get(weight)
    network.edges = [(i, j, _amount(x, default, weight)) for i, j, x in network.edges]
    network.notes += decoded.notes
    if numeric and weight not in given:
        message = f"Each edge counts once. `count` would weigh it by {quoted(list(numeric))}."
        network.notes.append(Note(code="columns_skipped", message=message))
    return network


def _parsed(kind: str, text: str) -> Any:
    import networkx  # It is slow to import.

    if kind != "GML" and "<!ENTITY" in text:
        raise UnreadableFileError(f"The {kind} file declares entities. Save it without them.")
    if kind != "GML" and len(re.findall(r"<graph\b", text)) > 1:
        raise UnreadableFileError(
            f"The {kind} file holds several graphs, or one inside another. Save one alone."
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # About ports and attributes with no type.
            if kind == "GML":
                # Without this, networkx refuses an edge that is listed twice.
                text = _STARTS[kind].sub(r"\g<0> multigraph 1 ", text, count=1)
                return networkx.parse_gml(text, label=None)
            # The text has been decoded, so the encoding that it declares no longer holds.
            file = io.BytesIO(_DECLARATION.sub("", text).encode())
            return networkx.read_graphml(file) if kind == "GraphML" else networkx.read_gexf(file)
    except MemoryError:
        raise
    except Exception as error:  # networkx passes on whatever its parsers raise.
        raise UnreadableFileError(
            f"The {kind} file cannot be read: {str(error)[:200]!r}. Save it again, or as a list "
            "of edges in CSV."
        ) from None


def _labels(graph: Any) -> list[str]:
    """The nodes' names, where the file has those beside its ids."""
    ids = [tidy(str(node)) for node in graph.nodes]
    facts = [attributes for _, attributes in graph.nodes(data=True)]
    for key in _NAMES:
        names = [tidy(text_of(attributes.get(key))) for attributes in facts]
        if 2 * len(set(names) - {""}) > len(ids):  # Fewer are classes of nodes.
            return told_apart(names, ids)
    return ids


def _amount(value: Any, default: Any, name: str) -> float | None:
    """An attribute with no declared type comes as text."""
    value = default if value is None else value
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise UnreadableFileError(
            f"An edge's {name!r} is {str(value)[:40]!r}, which is not a number. Correct it, or "
            "name another attribute in `count`."
        ) from None
