"""Work shared among threads."""

import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from egm_core.runtime.threads import Crew, one_blas_thread


def test_the_caller_and_a_helper_work_at_once_and_outcomes_keep_their_order():
    both, checked = threading.Barrier(2, timeout=30), []

    def work(item):
        both.wait()
        return item, threading.get_ident(), np.geterr()["over"]

    crew = Crew(2, lambda: checked.append(threading.get_ident()))
    with np.errstate(over="ignore"):
        items, workers, states = zip(*crew.in_order(work, range(10)), strict=True)
    assert items == tuple(range(10))
    assert len(set(workers)) == 2
    assert threading.get_ident() in workers
    assert set(states) == {"ignore"}
    assert checked == [threading.get_ident()] * 10


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("failing", [0, 1, 5])
def test_a_failure_in_any_piece_reaches_the_caller(threads, failing):
    with pytest.raises(ZeroDivisionError):
        list(Crew(threads).in_order(lambda item: 1 / (item - failing), range(6)))
    assert list(Crew(threads).in_order(abs, [-1, -2, -3])) == [1, 2, 3]


def test_threads_still_work_in_a_forked_process():
    program = """
import multiprocessing, threading
from egm_core.runtime.threads import Crew
def total(_):
    both = threading.Barrier(2, timeout=20)
    return sum(Crew(2).in_order(lambda _: both.wait(), range(50)))
print(total(0), *multiprocessing.get_context("fork").Pool(1).map_async(total, [0]).get(30))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout.split() == ["25", "25"], ran.stderr


def test_overlapping_fits_keep_blas_on_one_thread_and_then_restore_it():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        before = threads()
        first.enter_context(one_blas_thread())
        second.enter_context(one_blas_thread())
        first.close()
        assert threads() == {1}
        second.close()
        assert threads() == before
