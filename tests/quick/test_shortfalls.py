"""When one run lacks draws at its end: each excuse, its limits, and that it reaches the report."""

import pytest
from builder import found, twice, user

from rngtrace.report.terminal import render_report
from rngtrace.streams.excuses import SHORTFALLS


def draws_more(process, run, at=5, **fields):
    process.seed(0, at=4).draw(at, times=10 + run, **fields)


def interrupted(main, run):
    draws_more(main, run)
    main.run.exits(1 - run)


def cut_off(main, run):
    draws_more(worker := main.start("worker"), run)
    if not run:
        worker.kill()


def pool_cut_off(main, run):
    draws_more(main.start("pool-worker-0", role="pool"), run)
    main.start("pool-worker-1", role="pool").kill()


def reads_ahead(main, run):
    draws_more(main.start("loader", role="dataloader"), run)


def daemon(main, run):
    draws_more(main, run, thread="Thread-1")
    main.end(running=["Thread-1"])


def fills_a_queue(main, run):
    draws_more(main, run, user(5, feeds=True), thread="Thread-1")


@pytest.mark.parametrize("excuse", SHORTFALLS, ids=lambda excuse: excuse.name)
def test_each_excuse_lets_the_difference_pass_and_says_so(excuse):
    report = twice(globals()[excuse.name.replace("-", "_")])
    assert found(report) == []
    assert f"was let pass: {excuse.reason}" in render_report(report, notes=True)


def test_a_worker_that_fills_a_queue():
    assert found(twice(lambda main, run: draws_more(main.start("worker"), run, user(5, feeds=True)))) == []


def plain_worker(main, run):
    draws_more(main.start("worker"), run)


def the_longer_run_was_cut_off(main, run):
    draws_more(worker := main.start("worker"), run)
    if run:
        worker.kill()


def no_task_of_the_pool(main, run):
    draws_more(main, run)
    main.start("pool-worker-0", role="pool").kill()


def a_pool_beside_another_killed_worker(main, run):
    draws_more(main.start("pool-worker-0", role="pool"), run)
    main.start("other").kill()


def main_thread_beside_a_daemon(main, run):
    draws_more(main, run)
    main.end(running=["Thread-1"])


def thread_with_no_daemon(main, run):
    draws_more(main, run, thread="Thread-1")


def thread_of_a_pools_worker(main, run):
    draws_more(worker := main.start("pool-worker-0", role="pool"), run, thread="Thread-1")
    worker.end(running=["Thread-1"])


def main_thread_fills_a_queue(main, run):
    draws_more(main, run, user(5, feeds=True))


def a_task_fills_a_queue(main, run):
    draws_more(main.start("pool-worker-0", role="pool"), run, user(5, feeds=True))


@pytest.mark.parametrize(
    "program",
    [
        plain_worker,
        the_longer_run_was_cut_off,
        no_task_of_the_pool,
        a_pool_beside_another_killed_worker,
        main_thread_beside_a_daemon,
        thread_with_no_daemon,
        thread_of_a_pools_worker,
        main_thread_fills_a_queue,
        a_task_fills_a_queue,
    ],
)
def test_no_excuse(program):
    report = twice(program)
    assert found(report) == [("draw-count", 5)] and "let pass" not in render_report(report, notes=True)


@pytest.mark.parametrize("killed", [False, True])
def test_a_stream_that_one_run_lacks(killed):
    def program(main, run):
        worker = main.start("worker")
        if run:
            worker.seed(0, at=4).draw(5)
        elif killed:
            worker.kill()

    assert found(twice(program)) == ([] if killed else [("draw-count", 5)])


@pytest.mark.parametrize("killed", [False, True])
def test_a_pools_worker_that_one_run_lacks(killed):
    def program(main, run):
        first = main.start("pool-worker-0", role="pool")
        if run:
            main.start("pool-worker-1", role="pool").seed(0, at=4).draw(5)
        elif killed:
            first.kill()

    assert found(twice(program)) == ([] if killed else [("draw-count", 5)])
