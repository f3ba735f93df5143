"""Bradley and Terry's term, where the abilities are more than the meetings' gaps could give back.

So a row also carries its two players' abilities, on which no log rate depends.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, ratio, sums
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs
from egm_core.model.points import ROWS, Points
from egm_core.model.terms.base import STRAIGHT, Bends, Block
from egm_core.model.terms.strengths import NAME, Strengths


@dataclass(frozen=True, eq=False)
class MovingStrengths(Strengths):
    """Its pairings' players are entries of a timeline."""

    @property
    def widths(self) -> tuple[int, int]:
        return 3, 0

    @cached_property
    def blocks(self) -> list[Block]:
        first, second, gaps, _, _ = self.pairings
        players = np.append(first, second)
        entries = np.ones(len(players)), players, np.arange(len(players) + 1)
        carried = sparse.csr_array(entries, (len(players), gaps.shape[1]))
        return [Block(NAME, (ROWS,), 1, gaps.shape[1], sparse.vstack([gaps, carried], "csr"))]

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows[..., :1, :, :] = self._scores(pairs)
        out.rows[..., 1:, :, :] = 0
        return STRAIGHT

    @cached_property
    def _regression(self) -> Floats:
        """(regressors, meetings): from what the abilities leave of the gaps."""
        return np.linalg.pinv(self.pairings.design[:, self.pairings.players :].toarray())

    def packed(self, slots: Points, *, change: bool) -> Mapping[str, Floats]:
        first, second, _, _, n_entries = self.pairings
        players = np.append(first, second)
        appearances = sums(players, None, n_entries)
        found = []
        for start in slots.rows:
            abilities = ratio(sums(players, start[1:].ravel(), n_entries), appearances)
            found.append(np.append(abilities, self._regression @ (start[0] - start[1] + start[2])))
        return {NAME: np.array(found)}

    def count(self, cells: Cells) -> int:
        return int(self.pairings.design.shape[1]) - 1

    def count_is_rank(self, cells: Cells) -> bool:
        return False

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        if given := reports.get(NAME):
            out.rows[...] = (self.blocks[0].design @ np.array(given.values)).reshape(out.rows.shape)
