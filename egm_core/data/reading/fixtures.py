"""A file or a frame of contests that are yet to be played."""

from collections.abc import Sequence
from typing import Any

from egm_core.data.fixtures import Fixtures
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts import timing
from egm_core.data.reading.layouts.contests import named_players
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import NoSuchColumnError, Roles
from egm_core.data.reading.reader import read_columns
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import BLANK
from egm_core.schema.errors import UnreadableFileError
from egm_core.schema.validation import validated

# The choices for the fitted file that hold for its fixtures too.
_INHERITED = ("header", "date_format", "missing", "not_missing", "recode")


def read_fixtures(
    data: Any,
    earlier: dict[str, Any],
    roles: dict[str, Any],
    covariates: list[str],
    *,
    has_time: bool,
    most_bytes: int,
) -> Fixtures:
    """A column has the role that it had in the fitted file, unless `roles` give that to another.

    `earlier` are the choices for that file, and `covariates` the fit's.
    Every line is a fixture. Other columns, such as those of results, are passed over.
    """
    inherited = {name: earlier[name] for name in _INHERITED if name in earlier}
    options: ReadOptions = validated(ReadOptions, inherited | roles)
    found = Roles(read_columns(data, options, most_bytes), options)
    found.take_given()
    _find_players(found, earlier)
    for role in ("time", "neutral"):
        if not found[role]:
            found.assign(role, *_columns_called(found, [earlier.get(role) or role]))
    if not found["covariates"]:
        _find_covariates(found, earlier, covariates)
    # A column of neutral ground that cannot be read is refused, since the fit may rely on it.
    if found["neutral"]:
        neutral = found.name_of(*found["neutral"])
        found.options = found.options.model_copy(update={"neutral": neutral})
    return Fixtures(
        _labels(found, *found["first"]),
        _labels(found, *found["second"]),
        neutral=timing.neutral_of_lines(found),
        covariates=covariates_in(found, found["covariates"]) if found["covariates"] else None,
        times=timing.times_of_lines(found) if has_time or options.time else None,
    )


def _columns_called(roles: Roles, wanted: Sequence[str | None]) -> list[Column]:
    """Those of them that the frame has, and that have no role yet."""
    columns = []
    for name in filter(None, wanted):
        try:
            columns.append(roles.find(name, "fixtures"))
        except NoSuchColumnError:
            continue
    return [column for column in columns if column in roles.free]


def _find_covariates(roles: Roles, earlier: dict[str, Any], covariates: list[str]) -> None:
    """The fit's own. It may know a column as its logarithm."""
    logged = _columns_called(roles, earlier.get("log_covariates", ()))
    roles.assign("covariates", *logged, *_columns_called(roles, covariates))
    names = list(map(roles.name_of, logged))
    roles.options = roles.options.model_copy(update={"log_covariates": names})


def _find_players(roles: Roles, earlier: dict[str, Any]) -> None:
    """As the options name them, as the fit's columns were called, or by the usual names."""
    if roles["first"] and roles["second"]:
        return
    called = [earlier.get(role) for role in ("first", "second", "winner", "loser")]
    pair = _columns_called(roles, called)
    if len(pair) != 2:
        pair = list(named_players(roles, names.PLAYERS) or ())
    if not pair or roles["first"] or roles["second"]:
        raise UnreadableFileError(
            f"It is not plain which of {roles.show(roles.frame.columns, 20)} hold the fixtures' "
            "players. Set the roles `first` and `second`."
        )
    roles.assign("first", pair[0])
    roles.assign("second", pair[1])


def _labels(roles: Roles, column: Column) -> list[str]:
    if (blank := column.kinds() == BLANK).any():
        raise roles.fault(
            column, int(blank.argmax()), "is no player. Fill it in, or remove the line"
        )
    labels, which = column.coded
    return [labels[k] for k in which.tolist()]
