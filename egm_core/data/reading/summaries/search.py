"""Where to look for summaries: at the edges, beside runs of lines, and under telling names."""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data.reading.summaries.lines import FIRST_LINES, LAST_LINES, Lines
from egm_core.data.reading.summaries.matching import NEARLY, Summary, judged, may_match
from egm_core.data.reading.summaries.scattered import scattered_sums

_FEW_LINES = 20  # Among so few, a mean is looked for anywhere.
_MOST_NAMED = 10  # That are held against all the other lines.
_PROJECTIONS = 4  # Random ones, which few runs pass by chance.
_MOST_MISSES = 50  # Among the runs that do pass, from the largest down.
_MOST_DEPTH = 10  # Of subtotals within subtotals.
_MOST_APART = 300  # Lines among which the sums of distant runs are looked for.


def summaries_in(lines: Lines, named: Mask) -> list[Summary]:
    """Those that are sure or in doubt, and a last line that may be the sum by chance.

    `named` marks the lines whose labels suggest a summary, and so need less from their values.
    """
    found: list[Summary] = []
    kept = np.arange(len(lines))
    for _ in range(_MOST_DEPTH):
        matches = [*_of_all_others(lines, named[kept]), *_of_runs(lines, named[kept])]
        best = {match.line: match for match in sorted(matches, key=lambda match: -match.chance)}
        best |= _as_series(list(best.values()), len(lines))
        fresh = [match for match in best.values() if match.is_doubted]
        fresh += _of_lone_parts(lines, fresh)
        fresh = fresh or list(scattered_sums(lines))
        last = best.get(len(lines) - 1)
        is_possible = last and last.kind == "sum" and len(last.parts) >= len(lines) - 1
        for line, kind, chance, parts in fresh or ([last] if last and is_possible else []):
            spanned = range(kept[parts[0]], kept[parts[-1]] + 1)
            found.append(Summary(int(kept[line]), kind, chance, spanned))
        others = np.delete(np.arange(len(lines)), [match.line for match in fresh])
        if not fresh or len(others) < 2:
            break
        lines = lines.only(others)
        kept = kept[others]
    return sorted(found)


def _of_all_others(lines: Lines, named: Mask) -> Iterator[Summary]:
    """Lines at an edge against all those within it, and any line that is half of the whole."""
    n = len(lines)
    totals = lines.totals
    halves = np.flatnonzero(np.abs(2 * totals - totals.sum()) < NEARLY * np.abs(totals))
    trials = [(int(k), range(n)) for k in (*halves, *np.flatnonzero(named)[-_MOST_NAMED:])]
    for stop in range(max(n - LAST_LINES, 2), n):
        trials += [(k, range(stop)) for k in range(stop, n)]
    for start in range(1, min(FIRST_LINES + 1, n - 1)):
        trials += [(k, range(start, n)) for k in range(start)]
    tries = [1 if len(parts) >= n - 1 else LAST_LINES for _, parts in trials]
    # Levels come in any order. A middle row of whole numbers is often a mean in made-up tables.
    for line in range(1, n - 1) if n <= _FEW_LINES else ():
        if not lines.is_dense or (lines.trial.values[line] % 1).any():
            trials.append((line, range(n)))
            tries.append(n)
    if not (trials and lines.values.shape[1]):
        return
    for k in np.flatnonzero(may_match(lines, trials, named)).tolist():
        line, parts = trials[k]
        is_telling = line in parts or not _is_one_of_many_binary(lines, line)
        if is_telling and (match := judged(lines, line, parts, named[line], tries[k])):
            yield match


def _is_one_of_many_binary(lines: Lines, line: int) -> bool:
    """Such a line cannot show that it summarises others, and tests have many of them."""
    if len(lines) <= _FEW_LINES or not lines.is_dense:
        return False
    values = lines.trial.values[line]
    return bool(((values == 0) | (values == 1)).all())


def _as_series(matches: list[Summary], n_lines: int) -> dict[int, Summary]:
    """Subtotals that share out most of the lines, all from one side, vouch for each other."""
    for step in (1, -1):
        series: list[Summary] = []
        taken: set[int] = set()
        for match in sorted(matches, key=lambda match: (len(match.parts), match.chance)):
            is_subtotal = match.kind == "sum" and match.line not in match.parts
            own = {match.line, *match.parts} if is_subtotal and match.chance < 1 else None
            if own and match.line - step in own and taken.isdisjoint(own):
                series.append(match)
                taken |= own
        if len(series) > 1 and 3 * len(taken) > 2 * n_lines:
            chance = float(np.prod([match.chance for match in series]))
            return {match.line: match._replace(chance=chance) for match in series}
    return {}


def _of_runs(lines: Lines, named: Mask) -> Iterator[Summary]:
    """Lines that are the sum of a run of others."""
    n = len(lines)
    marks = np.flatnonzero(named).tolist()
    for before, line, after in zip([-1, *marks], marks, [*marks[1:], n], strict=False):
        for parts in (range(before + 1, line), range(line + 1, after)):
            if parts and (match := judged(lines, line, parts, True, len(marks))):
                yield match
    misses = 0
    for line, start, stop in _likely_runs(lines):
        is_beside = line in (start - 1, stop)
        # Some run adds up to any one number, whatever its name.
        is_named = named[line] and is_beside and lines.values.shape[1] > 2
        tries = 2 * n if is_beside else n * n
        is_telling = not _is_one_of_many_binary(lines, line)
        match = judged(lines, line, range(start, stop), is_named, tries) if is_telling else None
        if match:
            yield match
        misses += not (match and match.is_doubted)
        if misses > _MOST_MISSES:
            return


def _runs_with_totals(totals: Floats) -> Indices:
    """(3, runs): a line, and the start and stop of a run whose total is nearest to the line's.

    The run lies beside the line. For a line at an edge, it may lie anywhere.
    """
    n = len(totals)
    running = np.append(0, np.cumsum(totals))

    def nearest(wanted: Floats) -> Indices:
        above = running.searchsorted(wanted).clip(1, n)
        found: Indices = above - (wanted - running[above - 1] < running[above] - wanted)
        return found

    own = np.arange(n)
    runs = [(own, nearest(running[:-1] - totals), own)]
    runs.append((own, own + 1, nearest(running[1:] + totals)))
    for line in {*own[:FIRST_LINES], *own[-LAST_LINES:]} if n <= _MOST_APART else ():
        stops = nearest(running[:-1] + totals[line])
        is_apart = (line < own - 1) | (line > stops)
        runs.append((np.full(is_apart.sum(), line), own[is_apart], stops[is_apart]))
    found = np.hstack(runs)
    return found.compress(found[2] - found[1] > 1, axis=1)


def _likely_runs(lines: Lines) -> Iterator[list[int]]:
    """Those that also agree with their lines in some random projections, the largest first."""
    totals = lines.totals
    n_places = lines.values.shape[1]
    runs = _runs_with_totals(totals)
    random = np.random.default_rng(0)
    for k in range(_PROJECTIONS + 1):
        projected = lines.values @ random.uniform(-1, 1, n_places) if k else totals
        line, start, stop = runs
        running = np.append(0, np.cumsum(projected))
        rounding = np.minimum(NEARLY * totals[line], np.sqrt(n_places * (stop - start)))
        runs = runs[:, np.abs(running[stop] - running[start] - projected[line]) < rounding]
        if not runs.size:
            return
    for k in np.argsort(-totals[runs[0]]):
        yield runs[:, k].tolist()


def _of_lone_parts(lines: Lines, found: list[Summary]) -> list[Summary]:
    """The subtotal of a group of one repeats it, and shows only by its place among the others."""
    lone = []
    for step, edge in ((1, -1), (-1, len(lines))):  # From a group's parts to its subtotal.
        alike = [s for s in found if s.kind == "sum" and s.line - step in s.parts]
        alike = [s for s in alike if 3 * len(s.parts) < 2 * len(lines)]
        if not alike:
            continue
        taken = {summary.line for summary in found}.union(*(summary.parts for summary in alike))
        chance = max(summary.chance for summary in alike)
        for boundary in [edge, *(summary.line for summary in alike)]:
            while 0 <= (line := boundary + 2 * step) < len(lines) and line not in taken:
                part = range(line - step, line - step + 1)
                repeated = lines.over(range(line, line + 1))[0]
                if not (repeated.any() and np.array_equal(lines.over(part)[0], repeated)):
                    break
                lone.append(Summary(line, "sum", chance, part))
                boundary = line
    return lone
