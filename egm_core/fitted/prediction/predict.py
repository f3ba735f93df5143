"""What a prediction reports."""

from pydantic import JsonValue

from egm_core.fitted.prediction.new_lines import Placed
from egm_core.schema.base import Note, Report, absent_from_older


class Prediction(Report):
    model_config = absent_from_older("fit", "fixtures")

    fit: str | None = None
    """On a service: the id of the fit that gave it."""
    rows: Placed | None
    columns: Placed | None
    details: dict[str, JsonValue] | None
    """The new rows or the cells in the family's own terms, such as `win`, `draw` and `loss`."""
    cells: list[float | None] | None
    """For each pair asked for: its expected count, or the probability of a win or of an edge."""
    fixtures: dict[str, list[JsonValue]] | None = None
    """Those of a file or a frame: `first` and `second`, and `time` and `neutral` if it has them."""
    unknown_labels: list[str]
    """Those that the fit has no estimate for. They were left out, or with time are newcomers."""
    notes: list[Note]
