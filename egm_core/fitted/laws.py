"""The rows' law as a result reports it, and the way back."""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, listed, listed_or_none
from egm_core.model.background import Background
from egm_core.model.law import LEAST_VARIANCE, Law, Populations
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.laws import GroupLaws, RowLaw
from egm_core.schema.parameters import Weights

_NO_SPREAD = 3 * LEAST_VARIANCE  # A group's variance that is less has fallen as far as it may.
_FAR = 4.0  # In the usual group's standard deviations, from the mean of all.


def reported_law(law: Law, background: Background | None) -> RowLaw:
    mean, covariance = law.pooled(background)
    report = RowLaw(
        mean=listed(mean),
        covariance=listed(covariance),
        root=listed(law.root),
        spacing=law.spacing,
        reach=law.reach,
    )
    if background and background.labels:
        means, covariances = law.of_groups()
        report.groups = GroupLaws(
            labels=list(background.labels),
            sizes=background.sizes.tolist(),
            means=listed(means),
            covariances=listed(covariances),
            deviations=listed(np.sqrt(np.einsum("gkk->gk", covariances))),
            gaps=listed(means[1:] - means[0]),
        )
    if background and law.populations and background.named.names:
        slopes = law.populations.slopes @ law.root
        unestimated = np.where(background.independent, 1, np.nan)[:, None]
        report.weights = Weights(
            names=list(background.named.names),
            intercept=listed(mean - background.centre @ slopes),
            slopes=listed_or_none(slopes * unestimated),
            standardized=listed_or_none(slopes * unestimated * background.spreads[:, None]),
        )
    return report


def law_from(report: RowLaw) -> Law:
    law = Law(np.array(report.mean), np.array(report.root), report.spacing, report.reach)
    if not (report.groups or report.weights):
        return law
    to_nodes = np.linalg.pinv(law.root)
    groups = report.groups
    means: Floats = np.array(groups.means if groups else [report.mean])
    covariances = np.array(groups.covariances if groups else [report.covariance])
    lines = report.weights.slopes if report.weights else []
    slopes = np.array([line or [0.0] * len(law.mean) for line in lines]).reshape(-1, len(law.mean))
    populations = Populations(
        (means - law.mean) @ to_nodes, to_nodes.T @ covariances @ to_nodes, slopes @ to_nodes
    )
    return law._replace(populations=populations.resolved())


def notes_on_law(law: Law | None, background: Background | None) -> Iterator[Note]:
    if not (law and law.populations and background):
        return
    if redundant := [background.named.names[k] for k in np.flatnonzero(~background.independent)]:
        yield Note(
            code="redundant_covariate",
            message="A covariate that is constant, or a combination of the groups and the "
            f"covariates before it, adds nothing and gets no slope: {quoted(redundant)}.",
        )
    means, covariances, _ = law.populations
    is_narrow = np.linalg.eigvalsh(covariances)[:, 0] < _NO_SPREAD
    is_far = np.linalg.norm(means, axis=1) > _FAR
    if names := [background.labels[k] for k in np.flatnonzero(is_narrow | is_far)]:
        yield Note(
            code="group_at_a_limit",
            message=f"The answers of {quoted(names)} show no spread in some direction, or lie "
            "beyond what the questions measure. Such a group's law is only a bound, and its "
            "errors and the test of the groups are rough. Merge it with another.",
        )
