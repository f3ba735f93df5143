"""Small works that are done abreast."""

import gc
import time
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from egm_core import Options, Table, fit_model, model_from
from egm_core.analysis.fitting import fit_in_stages
from egm_core.runtime import lookahead
from egm_core.runtime.lookahead import Lookahead
from egm_core.runtime.monitor import Monitor, finished


def taken(works, monkeypatch, slow=np.inf):
    """What is done ahead of each, on a machine of any speed."""
    monkeypatch.setattr(lookahead, "_PLANNED_SECONDS", 1e6)
    monkeypatch.setattr(lookahead, "_MOST_SECONDS", np.inf)
    monkeypatch.setattr(lookahead, "_MOST_FOR_A_STAGE", slow)
    found = Lookahead(dict(enumerate(works)))
    return [done and done.outcome for done in map(found.take, range(len(works)))]


def test_each_takes_a_stage_before_any_takes_the_next(monkeypatch):
    order = []

    def work(name, host):
        order.append(name)
        yield
        order.append(name.upper())
        return name

    assert taken([partial(work, name) for name in "abc"], monkeypatch) == [None, "b", "c"]
    assert "".join(order) == "bcBC"


def test_one_that_fails_is_left_to_the_caller(monkeypatch):
    def work(number, host):
        yield
        return 6 / number

    assert taken([partial(work, k) for k in (1, 2, 0, 3)], monkeypatch) == [None, 3, None, 2]


def test_a_slow_fit_is_given_up_and_leaves_the_process_as_it_was(monkeypatch):
    def work(is_endless, host):
        table = Table.from_counts([[9, 2, 4], [3, 8, 4], [5, 5, 9]])
        options = Options(starts=1, standard_errors="bootstrap" if is_endless else None)
        options = options.model_copy(update={"replicates": 5_000})
        return fit_in_stages(table, model_from({"dimensions": 1}), options, host)

    works = [partial(work, is_endless) for is_endless in (False, True, False)]
    with threadpool_limits(2):
        before = threadpool_info()
        assert taken(works, monkeypatch, slow=0.2) == [None] * 3
        assert threadpool_info() == before
    assert gc.isenabled()


def test_an_interruption_closes_the_works_that_are_paused(monkeypatch):
    closed = []

    def work(number, host):
        try:
            yield
            if number == 1:
                raise KeyboardInterrupt
            yield
        finally:
            closed.append(number)

    with pytest.raises(KeyboardInterrupt) as kept:
        taken([partial(work, number) for number in range(4)], monkeypatch)
    assert kept.traceback
    assert sorted(closed) == [1, 2, 3]


@pytest.mark.parametrize(("seconds", "most_ahead"), [(0.001, 24), (0.01, 3), (0.04, 0)])
def test_a_group_is_as_large_as_is_soon_done(seconds, most_ahead, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def work(cost, host):
        for _ in range(5):
            now[0] += cost
            yield

    works = {k: partial(work, seconds if k else 0.001) for k in range(300)}
    ahead = Lookahead(works)
    sizes = []
    for number, alone in works.items():
        began = now[0]
        done = ahead.take(number)
        assert now[0] - began < 0.55
        sizes.append(len(ahead.done) + bool(done))
        if not done:
            finished(alone(None))
    assert max(sizes) == most_ahead


def test_fits_that_go_abreast_have_the_digits_of_those_made_alone(monkeypatch):
    random = np.random.default_rng(0)
    asked = [
        (
            Table.from_counts(random.poisson(20, random.integers(4, 8, 2))),
            model_from({"dimensions": 1 + k % 2, "diagonal": "include"}),
            Options(seed=k, standard_errors=(None, "asymptotic", "robust")[k % 3]),
        )
        for k in range(30)
    ]
    abreast = taken([partial(fit_in_stages, *each) for each in asked], monkeypatch)
    for each, result in zip(asked[1:], abreast[1:], strict=True):
        timed = {"convergence": {"seconds", "trace"}}
        assert result.model_dump(exclude=timed) == fit_model(*each).model_dump(exclude=timed)


def test_a_fits_clock_stands_still_between_its_stages(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monitor = Monitor(Options())
    now[0] = 2
    next(pause := monitor.end_of_stage())
    now[0] = 100
    finished(pause)
    now[0] = 101
    assert monitor.seconds == 3
