"""What a prediction has to pass over. It notes that, or if it is strict refuses it."""

from collections.abc import Sequence

from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, Place, quoted

_REMEDY = "or set `strict` to false to have it left out"


class Findings:
    def __init__(self, *, strict: bool = False) -> None:
        self.is_strict = strict
        self.notes: list[Note] = []
        self.unknown_is_taken_for = ""  # If it is not left out.
        self._unknown: dict[str, None] = {}

    @property
    def unknown_labels(self) -> list[str]:
        return list(self._unknown)

    def unknown(self, labels: Sequence[str], place: Place) -> None:
        """Of labels that the fit has no estimate for."""
        if labels and self.is_strict:
            names = quoted(list(dict.fromkeys(labels)))
            message = f"The fit has no estimate for {names}. Correct that, {_REMEDY}."
            raise InvalidTableError(message, place)
        self._unknown |= dict.fromkeys(labels)

    def refuse_answer(self, fact: str, place: Place) -> None:
        """If it is strict. `fact` is a sentence on an answer that cannot occur under the fit."""
        if self.is_strict:
            raise InvalidTableError(f"{fact} Correct it, {_REMEDY}.", place)

    def all_notes(self) -> list[Note]:
        if not self._unknown:
            return self.notes
        message = f"The fit has no estimate for {quoted(self.unknown_labels)}."
        if self.unknown_is_taken_for:
            message += f" Each is taken for {self.unknown_is_taken_for}."
        return [*self.notes, Note(code="unknown_labels", message=message)]
