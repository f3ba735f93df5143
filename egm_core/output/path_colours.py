"""The colours of a history's paths: one each, or else by group."""

from egm_core.analysis.restoring import Restored
from egm_core.data.checks import positions
from egm_core.output import groups, paths
from egm_core.output.groups import Colouring
from egm_core.output.look import Look


def colouring(fit: Restored, look: Look) -> Colouring:
    """With no title, each path is a group of its own. A row that has no path is then in none."""
    if look.groups or look.group_by not in (None, groups.NONE):
        by_group = groups.colouring(fit, look)
        if by_group.members[0] is not None:
            return by_group
    names = [path.label for path in paths.Paths(fit.result).chosen(look.labels)[0]]
    members = positions(fit.result.rows.labels, names)
    return Colouring(None, groups.with_colours(names, look.colours), [members, None])
