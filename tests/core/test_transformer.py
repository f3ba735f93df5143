import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from egm_core import fit
from egm_core.transformer import EgmTransformer
from tests import tables


@parametrize_with_checks([EgmTransformer(1, penalty=1.0, settings={"starts": 1})])
def test_it_follows_scikit_learns_rules(estimator, check):
    check(estimator)


def test_a_pipeline_learns_what_the_map_holds():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(120, 1)), random.normal(0, 0.5, (30, 1))
    counts = sparse.csr_array(random.poisson(3 * np.exp(x @ y.T)))
    steps = make_pipeline(EgmTransformer(1), LogisticRegression())
    assert cross_val_score(steps, counts, x[:, 0] > 0, cv=3).mean() > 0.9


def test_a_frame_keeps_its_names_and_an_empty_row_is_at_the_origin():
    counts = pd.read_csv(tables.TABLES / "author.csv", index_col=0)
    step = EgmTransformer().set_output(transform="pandas").fit(counts)
    points = step.transform(pd.concat([counts, 0 * counts[:1]]))
    assert_allclose(points, [*fit(counts).rows.coordinates, [0, 0]], atol=1e-5)
    assert (points.index[0], step.components_.shape) == (counts.index[0], (2, 26))


def test_answers_are_mapped_and_an_unseen_one_is_left_out():
    answers = pd.read_csv(tables.TABLES / "wg93.csv", index_col=0).map("abcdef".__getitem__)
    step = EgmTransformer(family="categorical")
    assert_allclose(step.fit_transform(answers)[:9], step.transform(answers[:9]), atol=1e-8)
    unseen, *blanks = (answers[:1].assign(A=own) for own in ("z", np.nan, pd.NA))
    with pytest.warns(UserWarning, match="A:z"):
        placed = step.transform(unseen)
    for blank in blanks:
        assert_allclose(step.transform(blank), placed)


def test_the_library_does_not_import_it():
    program = "import sys, egm_core; egm_core.fit([[1, 2], [3, 4]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"sklearn", "pandas", "pyarrow", "matplotlib", "tqdm"}.isdisjoint(loaded)
