"""Fit the parts in this process, or on all cores if they would take long."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from egm_core.analysis.fitting import check
from egm_core.analysis.guiding import Guide, fit_guided_in_stages
from egm_core.analysis.result import Result
from egm_core.arrays import pieces
from egm_core.data import Table
from egm_core.families import Family
from egm_core.notebook.splitting import Split
from egm_core.runtime.lookahead import Lookahead
from egm_core.runtime.monitor import Host, Stages, finished
from egm_core.schema.errors import EgmError, InvalidRequestError
from egm_core.schema.options import Options

Outcome = bytes | EgmError  # A result as JSON, which takes a fraction of its objects' memory.

_LEAST_SECONDS = 0.005  # That a part takes, however small it is.
_WORTH_A_POOL_SECONDS = 6.0  # Its processes take over one to start, and `check` errs high.
_TASK_SECONDS = 0.3  # Long beside the cost of sending a task, and short for the progress bar.
_TASKS_FOR_A_CORE = 4  # At least, so that the cores end together.
_TIMED_PARTS = 5

log = logging.getLogger("egm")


class Recipe(NamedTuple):
    """What is the same for every part."""

    model: Family
    options: Options
    start_from: Result | None
    guide: Guide | None
    completed: Callable[[Table], Table]  # Adds what other files say of the labels.

    def table(self, parts: Split, part: int) -> Table:
        return self.completed(parts.read(part)[0])


def outcomes(parts: Split, recipe: Recipe, cores: int) -> Iterator[Outcome]:
    """In the parts' order. The digits do not depend on the cores."""
    seconds = _seconds_for_a_part(parts, recipe)
    processes = min(cores, len(parts))
    if processes == 1 or seconds * len(parts) < _WORTH_A_POOL_SECONDS:
        yield from _in_order(parts, recipe, cores)
        return
    # Unlike multiprocessing's, loky's processes do not run the user's script again.
    from joblib import Parallel, delayed

    size = max(1, int(min(_TASK_SECONDS / seconds, len(parts) / _TASKS_FOR_A_CORE / processes)))
    tasks = (
        delayed(_outcomes)(parts.some(some.start, some.stop), recipe, cores // processes)
        for some in pieces(0, len(parts), size)
    )
    pool = Parallel(processes, "loky", return_as="generator", batch_size=1, max_nbytes=None)
    for done in pool(tasks):
        yield from done


def _seconds_for_a_part(parts: Split, recipe: Recipe) -> float:
    """Roughly, on average."""
    timed = range(0, len(parts), -(-len(parts) // _TIMED_PARTS))
    total = 0.0
    for part in timed:
        with suppress(EgmError, OSError):
            total += check(recipe.table(parts, part), recipe.model, recipe.options)
    fits = 1 + recipe.options.replicates * recipe.options.resamples
    return fits * max(total / len(timed), _LEAST_SECONDS)


def _outcomes(parts: Split, recipe: Recipe, cores: int) -> list[Outcome]:
    return list(_in_order(parts, recipe, cores))


def _in_order(parts: Split, recipe: Recipe, cores: int) -> Iterator[Outcome]:
    works = {part: partial(_fitted, parts, part, recipe) for part in range(len(parts))}
    ahead = Lookahead(works)
    for part, work in works.items():
        done = ahead.take(part)
        yield done.outcome if done else _outcome(work(Host(idle_cores=lambda: cores)))


def _fitted(parts: Split, part: int, recipe: Recipe, host: Host) -> Stages[bytes]:
    model, options, start_from, guide, _ = recipe
    table = recipe.table(parts, part)
    yield
    result = yield from fit_guided_in_stages(table, model, options, guide, host, start_from)
    return result.__pydantic_serializer__.to_json(result)


def _outcome(stages: Stages[bytes]) -> Outcome:
    try:
        return finished(stages)
    except (InvalidRequestError, OSError) as error:  # The first cannot be pickled.
        return EgmError(str(error))
    except EgmError as error:
        return error.with_traceback(None)  # Its frames would keep the table alive.
    except MemoryError:
        return EgmError("The fit ran out of memory. Use fewer `cores` or `dimensions`.")
    except Exception as error:  # One part's fault must not cost the others' fits.
        log.exception("A part's fit met an unexpected error.")
        return EgmError(f"The fit met an unexpected error: {error!r}")
