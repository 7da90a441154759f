"""numba's own generators."""

from helpers import NO_SEARCH, PYTHON, needs

pytestmark = needs("numba")

HEAD = """
    import os, random, threading, time
    import numba, numpy as np

    walk = numba.njit(lambda: np.random.normal())
    seed = numba.njit(lambda value: np.random.seed(value))
"""


def test_a_seed_outside_compiled_code_does_not_reach_it_and_the_help_does(project):
    program = (
        HEAD
        + """
    np.random.seed(0)
    print(walk())  # <- unseeded
    print(numba.njit(lambda: random.random())())  # <- unseeded
    """
    )
    report = project.expect(program, "--prove")
    assert report["proof"]["complete"]
    calls = [finding["help"].split("call ")[1].split(" first")[0] for finding in report["findings"][:2]]
    project.expect(program.replace("np.random.seed(0)", "; ".join(["seed = 0", *calls])).replace("<-", ""))


def test_a_call_that_seeds_and_draws_is_seeded_but_a_thread_and_a_fork_are_not(project):
    project.expect(
        HEAD
        + """
    @numba.njit
    def simulate(value):
        np.random.seed(value)
        return np.random.random(5000).sum()

    print(simulate(1), simulate(2), walk())
    for episode in range(3):
        seed(3)  # <- repeated-seed
        print(walk(), flush=True)
    if not os.fork():
        print(walk(), flush=True)  # <- unseeded
        os._exit(0)
    os.wait()
    thread = threading.Thread(target=lambda: print(walk()))  # <- unseeded
    thread.start()
    thread.join()
    """
    )


def test_a_seed_from_the_clock_is_unstable_and_is_replayed(project):
    project.expect(
        HEAD + "    print(walk.__name__, seed(time.time_ns() % 2**32), walk())  # <- unstable-seed", *NO_SEARCH
    )
    recorded = project.record(HEAD + "    print(walk(), seed(time.time_ns() % 2**32), walk())")
    assert project.rngtrace("replay", "run", "--", PYTHON, "program.py").stdout == recorded.stdout


def test_a_draw_by_a_ufunc_is_noticed_and_parallel_threads_are_named(project):
    report = project.check(
        HEAD
        + """
    print(numba.vectorize(["f8(f8)"])(lambda x: x + np.random.random())(np.zeros(2)))
    print(numba.njit(parallel=True)(lambda x: x + 1)(np.zeros(2)))
    """,
        *NO_SEARCH,
    )
    assert "numba's own np.random was never seeded" in report["findings"][0]["message"]
    assert "not traced: the generators of numba's parallel threads" in report["caveats"]


def test_numbers_and_errors_are_unchanged(project):
    project.assert_unchanged(
        HEAD
        + """
    import pickle, traceback

    @numba.njit
    def fail():
        np.random.random()
        raise ValueError("from compiled code")

    seed(5)
    print(walk(), walk(), walk(), pickle.loads(pickle.dumps(walk))(), type(walk))
    try:
        fail()
    except ValueError as error:
        print(error, [frame.name for frame in traceback.extract_tb(error.__traceback__)][:1], walk())
    """
    )


def test_a_block_replays_a_state_from_before_it(project):
    project.write(
        HEAD
        + """
    import rngtrace

    walk()
    with rngtrace.trace("run"):
        first = [walk(), walk()]
    with rngtrace.replay("run"):
        print([walk(), walk()] == first, "__call__" in vars(type(walk).__mro__[1]))
    print("__call__" in vars(type(walk).__mro__[1]))
    """
    )
    assert project.python("program.py").stdout.split() == ["True", "True", "False"]
