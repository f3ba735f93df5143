"""What the cross product of the rows' scores serves for: to guide steps, and as the information.

It nears the Hessian as the rows for each parameter grow. `scales` are the parameters' rough
standard errors, and 0 for those that are fixed.
"""

import numpy as np
from scipy.linalg.lapack import dtrtri

from egm_core.arrays import Floats

_ADDED_INFORMATION = 0.01  # Of a parameter's rough information, so that no direction has none.
_ROUNDING = 1e-6  # Of a cross product's trace. In single precision its eigenvalues are so far out.
_RANK_TOLERANCE = 1e-4  # Scaled by the rough errors, a smaller eigenvalue is a flat direction.
ROWS_FOR_ERRORS = 4  # With fewer for each parameter, it is too rough for standard errors.


def as_whitening(product: Floats, scales: Floats) -> Floats:
    """An inverse square root of it."""
    scaled = np.nan_to_num(product * scales * scales[:, None])
    added = _ADDED_INFORMATION + _ROUNDING * scaled.trace()
    factor = np.linalg.cholesky(scaled + added * np.eye(len(scales)))
    return np.asarray(dtrtri(factor, lower=1)[0] * scales)


def as_information(product: Floats, scales: Floats, n_rows: float) -> Floats | None:
    """None if the rows that it came from are too few."""
    scaled = product * scales * scales[:, None]
    rank = np.linalg.matrix_rank(scaled, _RANK_TOLERANCE, hermitian=True)
    if n_rows <= ROWS_FOR_ERRORS * rank:
        return None
    return np.asarray(product / (1 - rank / n_rows))  # Its inverse is too large by n / (n - k).
