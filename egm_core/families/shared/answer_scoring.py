"""New rows of answers, read as the fitted rows were."""

from dataclasses import replace

from egm_core.data import Table
from egm_core.data.records import as_records
from egm_core.data.table import Absent
from egm_core.families.shared.forms import Forms
from egm_core.families.shared.unlisted import Unlisted
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.scorer import MapScorer


class AnswerScorer(MapScorer):
    def __init__(self, result: Reported, estimates: Estimates, unlisted: Absent | None) -> None:
        super().__init__(FittedMap(result, estimates))
        assert result.scoring
        self._unlisted = Unlisted(unlisted=unlisted)
        self._forms = Forms.scored_in(result.scoring.family)

    def new_rows(self, table: Table, findings: Findings) -> Table:
        return self._in_forms(as_records(self._unlisted.with_absent(table)))

    def _in_forms(self, answers: Table) -> Table:
        """If each form has a law, with each row's form as its group."""
        return replace(answers, groups=self._forms.labels_of(answers)) if self._forms else answers
