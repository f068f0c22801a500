"""Thread counts follow the container's quota, and BLAS is held from any thread."""

import builtins
import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from halfseen import uplift
from halfseen._parallel import blas, partitions
from halfseen._parallel.partitions import use_threads

V1 = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 48),
        ({V1[0]: "50000", V1[1]: "100000"}, 1),
        ({V1[0]: "-1", V1[1]: "100000"}, 48),
    ],
)
def test_a_containers_quota(monkeypatch, files, expected):
    def mocked(real, fake):
        def call(path, *arguments, **options):
            name = str(path).removeprefix("/sys/fs/cgroup/")
            return real(path, *arguments, **options) if name == str(path) else fake(name)

        return call

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48))
    monkeypatch.setattr(os.path, "exists", mocked(os.path.exists, files.__contains__))
    monkeypatch.setattr(builtins, "open", mocked(open, lambda name: io.StringIO(files[name])))
    with use_threads(-1):
        assert partitions.thread_count() == expected


def limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        if limits() != {2}:
            pytest.skip("this BLAS has no threads to limit")
        yield


def test_a_fit_is_the_same_in_any_thread(trial, two_blas_threads):
    def fitted():
        return uplift.AutoUplift(random_state=0).fit(*trial).predict(trial[0])

    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(fitted).result(), fitted())


def overlap(read):
    """The limits that two fits see, in two threads, of which the first to start ends first."""
    other = use_threads(1)
    with ThreadPoolExecutor(1) as pool:
        with use_threads(1):
            pool.submit(other.__enter__).result()
            seen = [read(), pool.submit(read).result()]
        seen.append(pool.submit(read).result())
        pool.submit(other.__exit__, None, None, None).result()
        return seen, [read(), pool.submit(read).result()]


def test_overlapping_fits_restore_the_limit(two_blas_threads):
    assert overlap(limits) == ([{1}] * 3, [{2}] * 2)
    with threadpool_limits(1, "blas"):  # the user's own calls still work
        assert limits() == {1}


def test_a_limit_that_each_thread_has_for_itself(monkeypatch):
    class MKL(threading.local):
        internal_api, num_threads = "mkl", 4

        def set_num_threads(self, limit):
            self.num_threads = limit

    library = MKL()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    assert overlap(lambda: library.num_threads) == ([1] * 3, [4] * 2)
    with partitions._pool.__wrapped__(0) as pool:
        assert pool.submit(lambda: library.num_threads).result() == 1
