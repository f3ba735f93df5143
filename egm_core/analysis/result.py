"""What a fit reports."""

from typing import Literal

from egm_core.families import AnyDetails, AnyModel
from egm_core.model.parameters import Side
from egm_core.schema.base import Note, Report
from egm_core.schema.options import Options
from egm_core.schema.progress import Convergence
from egm_core.schema.uncertainty import StandardErrors


class HeldOut(Report):
    """The deviance of data that the fit did not see. It compares any two fits of one table."""

    deviance: float
    folds: list[float]


class Result(Report):
    """A fitted model. Its parameters, put into the model's formula, reproduce its deviance."""

    model: AnyModel
    options: Options
    estimator: Literal["maximum_likelihood", "penalized"]
    penalty: float
    deviance: float
    df: int
    """Observed cells less identified parameters."""
    p_value: float | None
    """Null at df 0 and under a penalty."""
    pearson: float
    log_likelihood: float
    aic: float
    """deviance - 2 df."""
    bic: float
    """deviance - df ln N, with N the total count."""
    dissimilarity: float
    """The share of N that the fit puts in the wrong cell."""
    total: float
    """N: the total count, or for binary edges the number of pairs."""
    association: list[float] | None
    """The strength of each axis. Null in the models that have only distances."""
    main_effect: float
    rows: Side
    columns: Side
    diagonal_effects: list[float | None] | None
    """With a free diagonal, what each row's diagonal cell adds to its log rate."""
    details: AnyDetails | None
    """The answer in the family's own terms."""
    standard_errors: StandardErrors | None = None
    held_out: HeldOut | None = None
    convergence: Convergence
    notes: list[Note]
