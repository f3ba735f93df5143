"""What the families share whose rows are drawn from laws: groups, covariates and forms."""

from dataclasses import replace
from typing import Any

from pydantic import StrictBool

from egm_core.data import Table
from egm_core.families.base import with_notes
from egm_core.families.shared.forms import Forms
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Translation
from egm_core.model.background import Background
from egm_core.schema.base import Note, Strict
from egm_core.schema.errors import InvalidModelError


class Populated(Strict):
    """The option that such a family has for this."""

    forms: StrictBool | None = None
    """Whether sets of rows that were given different questions each get a law of their own.

    By default they do under the marginal estimator, if the table has no groups and they differ.
    """

    def with_laws(self, translation: Translation) -> Translation:
        """The groups and the covariates of the task's table then set each row's law."""
        table = translation.task.table
        if self.forms:
            if table.groups or not (by_form := _by_form(table, translation)):
                raise InvalidModelError(
                    "`forms` needs a table with no groups, whose rows fall into a few large sets "
                    "by their questions, linked by some that they share. Leave `forms` out.",
                    ("model", "forms"),
                )
            return by_form
        translation = _with_background(translation, Background.of(table))
        if self.forms is None and not table.groups:
            return translation._replace(richer=lambda plain: _by_form(table, plain))
        return translation


def _by_form(table: Table, translation: Translation) -> Translation | None:
    if not (forms := Forms.of(table)):
        return None

    def for_scoring(fit: Fit) -> dict[str, Any]:
        return translation.for_scoring(fit) | forms.for_scoring()

    message = (
        f"The rows fall into {len(forms.asked)} forms by the questions that they were given, and "
        "each form's takers have a law of their own. One law for all would shrink the gaps between "
        "them, and move their items. Set `forms` to false for that."
    )
    background = Background.of(replace(table, groups=forms.labels_of(table)))
    by_form = _with_background(translation, background)._replace(
        model=translation.model.model_copy(update={"forms": True}),
        for_scoring=for_scoring,
        richer=None,
    )
    return with_notes(by_form, [Note(code="law_for_each_form", message=message)])


def _with_background(translation: Translation, background: Background | None) -> Translation:
    """The covariates then no longer restrict the rows' points."""
    if not background:
        return translation
    table = replace(translation.task.table, row_covariates=None)
    task = replace(translation.task, table=table, background=background)
    again = translation.again
    return translation._replace(
        task=task,
        again=again and (lambda resampled: _with_background(again(resampled), background)),
    )
