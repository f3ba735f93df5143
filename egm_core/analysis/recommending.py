"""Which model to recommend: a test of each axis sets the dimensions, and a criterion the rest."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from egm_core.analysis.result import Result
from egm_core.fitted.noise import FEWEST_DF

# Convergence leaves two fits of one optimum this far apart, as a share of their deviance or of 1.
_TIE = 1e-6
_CLEAR = 2  # Standard errors, over the folds, that make a difference clear.
_CONFIDENCE = 0.99  # That of the test of an axis.


class _Axis(Enum):
    """What a comparison shows of a fit's last axis."""

    REAL = auto()
    PREDICTS = auto()
    NOISE = auto()
    OPEN = auto()  # It is left to the criterion.


_EARNED = _Axis.REAL, _Axis.PREDICTS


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

    @property
    def strains_poisson(self) -> bool:
        """Whether its test took the counts as Poisson, though they vary more about the fit."""
        test = self.result.last_axis
        noise = self.result.noise
        return bool(test and test.assumes_poisson and noise and noise.df)

    def extends(self, other: "Rival") -> bool:
        """Whether it is the other with more dimensions, even if in another family's terms."""
        larger = self.result
        smaller = other.result
        if larger.dimensions <= smaller.dimensions:
            return False
        test = larger.last_axis
        if test and _are_tied(test.deviance_without, smaller.deviance):
            return True
        if getattr(smaller.model, "dimensions", None) is None:
            return False
        models = larger.model, smaller.model
        cut, given = (model.in_dimensions(smaller.dimensions).essence for model in models)
        return cut == given


def _are_tied(one: float, other: float) -> bool:
    return abs(one - other) <= _TIE * max(one, 1)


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
    axes = {rival.position: _judged(rival, identified) for rival in identified}
    supported = [rival for rival in identified if axes[rival.position] is not _Axis.NOISE]
    earned = [rival for rival in supported if axes[rival.position] in _EARNED]
    left = [rival for rival in supported if not any(other.extends(rival) for other in earned)]
    best, why = _best_of(left, dispersion)

    sentences = [f"{best.name} {why}."]
    if len(left) == 1 < len(identified):
        sentences = [_on_axes(best, axes[best.position], identified)]
    elif len(left) < len(identified):
        sentences.append("Before that, a test of each axis against noise set the maps' dimensions.")
    sentences += _caveats(best, axes, identified)
    if len(identified) < len(rivals):
        sentences.append("Models that the data do not identify were passed over.")
    return best.position, " ".join(sentences)


def _judged(rival: Rival, rivals: list[Rival]) -> _Axis:
    """Its last axis, beside the fits of the same model in fewer dimensions."""
    if rival.is_real is None:
        return _Axis.OPEN
    smaller = [other for other in rivals if rival.extends(other)]
    if rival.is_real and not _may_be_clumping(rival, rivals):
        return _Axis.REAL
    # Axes of like strength hide each other from the test, as each is the others' noise.
    if smaller and all(_predicts_far_better(rival, other) for other in smaller):
        return _Axis.PREDICTS
    has_one_fewer = any(other.result.dimensions == rival.result.dimensions - 1 for other in smaller)
    return _Axis.NOISE if has_one_fewer else _Axis.OPEN  # Its earlier axes may yet be real.


def _may_be_clumping(rival: Rival, rivals: list[Rival]) -> bool:
    """Taken as Poisson, clumped counts make every axis real. A smaller fit can tell them apart."""
    smaller = (other.result for other in rivals if rival.extends(other))
    noise_is_known = any(result.last_axis and result.df >= FEWEST_DF for result in smaller)
    axes_run_out = any(other.is_real is False for other in rivals if other.extends(rival))
    return rival.strains_poisson and noise_is_known and not axes_run_out


def _caveats(best: Rival, axes: dict[int, _Axis], rivals: list[Rival]) -> Iterator[str]:
    """What the tests of the axes had to assume."""
    larger = [rival for rival in rivals if rival.extends(best)]
    passed_over = any(rival.is_real and axes[rival.position] is _Axis.NOISE for rival in larger)
    tests = (rival.result.last_axis for rival in rivals)
    if not passed_over and any(test and test.assumes_poisson for test in tests):
        yield (
            f"Where a fit leaves under {FEWEST_DF} df, noise cannot be told from misfit, and the "
            "counts were taken as Poisson."
        )
    elif larger and (noise := best.result.noise) and noise.factor > 1 and not noise.of_amounts:
        yield (
            f"The counts vary {noise.factor:.3g} times as much about it as Poisson counts would. "
            "That was taken as noise, though many axes of like strength would look the same."
        )


def _on_axes(best: Rival, axis: _Axis, rivals: list[Rival]) -> str:
    """What the tests of the axes found."""
    if axis is _Axis.OPEN and best.is_real is None:
        return f"{best.name} is enough: no axis that was tried is stronger than noise would show."
    if axis is _Axis.OPEN:
        return f"{best.name} is the smallest, but even its last axis may be noise."
    larger = [rival for rival in rivals if rival.extends(best)]
    ending = "No further axis does." if larger else "More dimensions were not tried."
    if axis is _Axis.PREDICTS:
        return f"{best.name} has a last axis that clearly helps to predict held-out cells. {ending}"
    ending = "No further axis is." if larger else ending
    return f"{best.name} has a last axis that is stronger than noise would show. {ending}"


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


def _predicts_far_better(one: Rival, other: Rival) -> bool:
    """In whole cells, and by a test that is as strict as that of an axis."""
    folds = len(one.result.held_out.folds) if one.result.held_out else 0
    errors = float(stdtrit(folds - 1, _CONFIDENCE))
    return _predicts_better(one, other, is_clumped=True, errors=errors)


def _predicts_better(one: Rival, other: Rival, *, is_clumped: bool, errors: float = _CLEAR) -> bool:
    """Split counts cannot show it if the counts are clumped, for the parts share the noise."""
    first = one.result.held_out
    second = other.result.held_out
    if not (first and second) or first.whole_cells != second.whole_cells:
        return False
    if is_clumped and not first.whole_cells:
        return False
    gains = np.subtract(second.folds, first.folds)
    return bool(gains.mean() > errors * gains.std(ddof=1) / len(gains) ** 0.5)


def _simplest_like(best: Rival, rivals: list[Rival]) -> Rival:
    """Of those that fit exactly as well, such as the same map with an empty axis more."""
    deviance = best.result.deviance
    alike = (rival for rival in rivals if _are_tied(deviance, rival.result.deviance))
    return min(alike, key=lambda rival: (-rival.result.df, rival.result.dimensions, rival.position))
