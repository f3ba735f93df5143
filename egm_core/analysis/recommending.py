"""Which model to recommend: a test of each axis sets the dimensions, and a criterion the rest."""

from typing import NamedTuple

import numpy as np

from egm_core.analysis.result import Result
from egm_core.fitted.noise import FEWEST_DF

# Convergence leaves two fits of one optimum this far apart, as a share of their deviance or of 1.
_TIE = 1e-6
_CLEAR = 2  # Standard errors, over the folds, that make a difference clear.


class Rival(NamedTuple):
    """A fit that converged, and compares with the others."""

    position: int
    name: str
    criterion: float | None  # A penalised fit has none.
    result: Result

    @property
    def held_out(self) -> float:
        return self.result.held_out.deviance if self.result.held_out else np.inf

    @property
    def is_real(self) -> bool | None:
        """Whether its last axis is, if that was tested. An empty one adds nothing to the model."""
        test = self.result.last_axis
        return test.is_real and not _has_note(self.result, "empty_dimension") if test else None

    def outgrows(self, other: "Rival") -> bool:
        """Whether it is the other with more dimensions, the last of which is real."""
        smaller = other.result
        if not self.is_real or self.result.dimensions <= smaller.dimensions:
            return False
        if getattr(smaller.model, "dimensions", None) is None:
            return False
        models = self.result.model, smaller.model
        cut, given = (model.in_dimensions(smaller.dimensions).essence for model in models)
        return cut == given


def is_identified(result: Result) -> bool:
    return not _has_note(result, "not_identified")


def _has_note(result: Result, code: str) -> bool:
    return any(note.code == code for note in result.notes)


def recommend(rivals: list[Rival], dispersion: float | None) -> tuple[int | None, str]:
    """A position, and the reason. `rivals` are in the order of their held-out deviance."""
    if not rivals:
        return None, "No fit converged."
    identified = [rival for rival in rivals if is_identified(rival.result)]
    if not identified:
        return None, "The data identify none of the models. Their notes say why."
    supported = [rival for rival in identified if rival.is_real is not False]
    if not supported:
        fewest = min(rival.result.dimensions for rival in identified)
        supported = [rival for rival in identified if rival.result.dimensions == fewest]
    left = [rival for rival in supported if not any(other.outgrows(rival) for other in supported)]
    best, why = _best_of(left, dispersion)

    sentences = [f"{best.name} {why}."]
    if len(left) == 1 < len(identified):
        sentences = [_on_axes(best, identified)]
    elif len(left) < len(identified):
        sentences.append("Before that, a test of each axis against noise set the maps' dimensions.")
    if any(rival.result.last_axis and rival.result.last_axis.assumes_poisson for rival in rivals):
        sentences.append(
            f"Where a fit leaves under {FEWEST_DF} df, noise cannot be told from misfit, and the "
            "counts were taken as Poisson."
        )
    if len(identified) < len(rivals):
        sentences.append("Models that the data do not identify were passed over.")
    return best.position, " ".join(sentences)


def _on_axes(best: Rival, rivals: list[Rival]) -> str:
    """What the tests of the axes found."""
    if best.is_real is False:
        return f"{best.name} is the smallest, but even its last axis may be noise."
    if best.is_real is None:
        return f"{best.name} is enough: no axis that was tried is stronger than noise would show."
    larger = [rival for rival in rivals if rival.result.dimensions > best.result.dimensions]
    ending = ""
    if not larger:
        ending = " More dimensions were not tried."
    elif not any(rival.is_real for rival in larger):
        ending = " No further axis is."
    return f"{best.name} has a last axis that is stronger than noise would show.{ending}"


def _best_of(rivals: list[Rival], dispersion: float | None) -> tuple[Rival, str]:
    """The criterion chooses among maxima. A penalised fit has none, so it must predict better."""
    maxima = [rival for rival in rivals if rival.criterion is not None]
    others = [rival for rival in rivals if rival.criterion is None]
    if not maxima:
        why = "has the lowest held-out deviance. They are penalised, so AIC and BIC do not apply"
        return _simplest_like(others[0], others), why
    if others and _predicts_better(others[0], maxima[0], is_clumped=bool(dispersion)):
        return _simplest_like(others[0], others), (
            "is penalised, and has no BIC, but its held-out deviance is more than two standard "
            "errors below that of every maximum-likelihood fit"
        )
    why = "has the lowest BIC of the maximum-likelihood fits"
    if dispersion:
        why += f", allowing for a dispersion of {dispersion:.3g}"
    if others:
        why += ", and no penalised fit predicts held-out counts clearly better"
    return _simplest_like(min(maxima, key=lambda rival: rival.criterion or 0.0), maxima), why


def _predicts_better(one: Rival, other: Rival, *, is_clumped: bool) -> bool:
    """Split counts cannot show it if the counts are clumped, for the parts share the noise."""
    first = one.result.held_out
    second = other.result.held_out
    if not (first and second) or first.whole_cells != second.whole_cells:
        return False
    if is_clumped and not first.whole_cells:
        return False
    gains = np.subtract(second.folds, first.folds)
    return bool(gains.mean() > _CLEAR * gains.std(ddof=1) / len(gains) ** 0.5)


def _simplest_like(best: Rival, rivals: list[Rival]) -> Rival:
    """Of those that fit exactly as well, such as the same map with an empty axis more."""
    deviance = best.result.deviance
    margin = _TIE * max(deviance, 1)
    alike = (rival for rival in rivals if abs(rival.result.deviance - deviance) <= margin)
    return min(alike, key=lambda rival: (-rival.result.df, rival.result.dimensions, rival.position))
