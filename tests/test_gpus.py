"""GPUs. The first tests use a stand-in, which shows what rngtrace does and nothing of what a device does."""

import os
import subprocess
import sys

import pytest
from helpers import NO_SEARCH, PYTHON, needs

pytestmark = needs("torch")

# CPU generators pose as the devices' own, under torch's real code for starting CUDA late.
STAND_IN = """
    import os, torch
    from rngtrace.inside.hooks.internals import set_attribute

    Generator = torch.Generator
    cuda, mps, other = (Generator.__new__(Generator) for _ in range(3))
    devices = {cuda._cdata: "cuda:0", other._cdata: "cuda:0", mps._cdata: "mps"}
    device, get_state, set_state = (vars(Generator)[name] for name in ("device", "get_state", "set_state"))
    started_in, capturing = None, False

    def start():
        global started_in
        started_in, torch.cuda.default_generators = os.getpid(), (cuda,)

    def is_in_bad_fork():
        return started_in not in (None, os.getpid())

    def read(generator):
        if generator._cdata in devices and (is_in_bad_fork() or capturing):
            raise RuntimeError("CUDA error")
        return get_state(generator)

    def rand(generator=cuda):
        torch.cuda._lazy_init()
        return torch.rand(2, generator=generator)

    set_attribute(Generator, "device", property(lambda g: torch.device(devices.get(g._cdata) or device.__get__(g))))
    set_attribute(Generator, "get_state", read)
    set_attribute(Generator, "graphsafe_get_state", lambda g: set_state(other, get_state(g)))
    set_attribute(Generator, "graphsafe_set_state", lambda g, source: set_state(g, get_state(source)))
    torch._C._cuda_init, torch._C._cuda_getDeviceCount, torch.cuda._cudart = start, lambda: 1, object()
    torch.cuda._is_in_bad_fork, torch.cuda.is_current_stream_capturing = is_in_bad_fork, lambda: capturing
    torch.cuda.random.device_count, torch.mps._get_default_mps_generator = lambda: 1, lambda: mps
    torch.cuda.get_device_name = lambda: "a stand-in"
    torch.cuda._queued_calls.clear()
"""


@pytest.fixture
def with_stand_in(project):
    """Runs a program, which must open its own blocks: the stand-in has to be there before the hooks."""
    project.write(STAND_IN, "site-packages/stand_in.py")

    def run(source):
        project.write(source)
        path = os.pathsep.join(filter(None, ["site-packages", os.environ.get("PYTHONPATH")]))
        result = project.python("program.py", env={"PYTHONPATH": path})
        assert result.returncode == 0 and "rngtrace:" not in result.stderr, result.stderr
        return result.stdout

    return run


def test_a_seeding_that_was_put_off_pairs_and_forked_workers_leave_the_device_alone(with_stand_in):
    assert (
        with_stand_in("""
        import stand_in, rngtrace, torch

        def train():
            torch.manual_seed(0)
            return stand_in.rand()

        def load():
            torch.manual_seed(0)  # not drawn from, so its state is watched
            return list(torch.utils.data.DataLoader(range(4), shuffle=True, num_workers=2, multiprocessing_context="fork"))

        print(rngtrace.check(train).verdict, rngtrace.check(load).verdict)
    """)
        == "clean clean\n"
    )


def test_graph_safe_states_are_followed_and_nothing_is_read_in_a_capture(with_stand_in):
    assert (
        with_stand_in("""
        import stand_in, rngtrace, torch

        torch.cuda.init()
        with rngtrace.trace("run"):
            stand_in.cuda.seed()
            saved = stand_in.cuda.graphsafe_get_state()
            stand_in.cuda.manual_seed(0)
            stand_in.cuda.graphsafe_set_state(saved)
            stand_in.rand()
            stand_in.cuda.manual_seed(1)
            stand_in.capturing = True
            stand_in.cuda.graphsafe_set_state(stand_in.cuda.graphsafe_get_state())
        print([(finding.code, finding.site.line) for finding in rngtrace.audit("run").findings])
    """)
        == "[('unseeded', 5)]\n"
    )


def test_mps_has_a_stream_of_its_own(with_stand_in):
    assert "the global stream of torch on mps was seeded from OS entropy" in with_stand_in("""
        import stand_in, rngtrace, torch

        with rngtrace.trace("run"):
            stand_in.mps.seed()
            torch.rand(2, generator=stand_in.mps)
        print(rngtrace.audit("run"))
    """)


def has(device):
    return not subprocess.run([PYTHON, "-c", f"import torch; exit(not torch.{device}.is_available())"]).returncode


def test_mps_on_a_device(project):
    if sys.platform != "darwin" or not has("mps"):
        pytest.skip("needs an Apple GPU")
    project.expect(
        """
        import torch
        torch.default_generator.manual_seed(0)
        print(torch.rand(2, device="mps"))  # <- unseeded
        torch.manual_seed(0)
        print(torch.rand(2, device="mps"))
    """,
        *NO_SEARCH,
    )


def test_no_number_is_fetched_while_a_stand_in_for_a_graph_is_captured(project):
    """On a device, that would spoil the capture and so end the program."""
    project.write("""
        import torch
        torch.manual_seed(0)
        capturing, fetched = False, []
        torch.cuda.is_initialized = torch.cuda.is_current_stream_capturing = lambda: capturing

        class Rate(torch.Tensor):
            def __float__(self):
                fetched.append(capturing)
                return 0.1

        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), torch.tensor(0.1).as_subclass(Rate))
        for capturing in (False, True, False):
            model(torch.ones(2))
            optimizer.step()
        print(sorted(set(fetched)))
    """)
    assert project.record(None, "run", "--sketches").stdout == "[False]\n"


@pytest.fixture(scope="module")
def gpu():
    if not has("cuda"):
        pytest.skip("needs a GPU")


def test_cuda_is_never_started_by_the_tracer(project, gpu):
    source = "import torch\ntorch.manual_seed(0), torch.rand(1)\nprint(torch.cuda.is_initialized())"
    assert project.assert_unchanged(source).stdout == "False\n"


def test_cuda_has_a_stream_of_its_own(project, gpu):
    report = project.expect("""
        import torch
        torch.default_generator.manual_seed(0)
        print(torch.rand(2, device="cuda"))  # <- unseeded
        torch.cuda.manual_seed_all(1)
        for _ in range(3):
            with torch.random.fork_rng():
                torch.nn.functional.dropout(torch.ones(9, device="cuda"))
    """)
    assert "cuda:0" in report["findings"][0]["message"]


def test_cuda_seeding_that_was_put_off_is_blamed_on_its_caller(project, gpu):
    project.expect("""
        import time, torch
        torch.cuda.manual_seed_all(int(time.time()))  # <- unstable-seed
        print(torch.rand(2, device="cuda"))
    """)


def test_cuda_numbers_and_graphs_are_unchanged(project, gpu):
    plain = project.assert_unchanged("""
        import torch
        torch.manual_seed(0)
        x, graph = torch.rand(4, device="cuda"), torch.cuda.CUDAGraph()
        torch.cuda.set_sync_debug_mode("error")
        picks = torch.multinomial(x, 2), torch.randint(1 << 30, (1,), device="cuda")
        torch.cuda.set_sync_debug_mode("default")
        with torch.cuda.graph(graph):
            y = torch.rand_like(x)
        graph.replay()
        print(x, y, picks)
    """)
    assert plain.returncode == 0, plain.stderr


def test_cuda_parameters_are_compared_by_a_check(project, gpu):
    project.expect("""
        import os, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        (model(torch.ones(3).cuda()).sum() * int(os.environ["RNGTRACE_ATTEMPT"])).backward()
        optimizer.step()  # <- result-differs
    """)


def test_cuda_training_with_forked_workers_is_clean(project, gpu):
    project.expect("""
        import torch
        torch.manual_seed(0)
        torch.cuda.init()
        for batch in torch.utils.data.DataLoader(range(8), 4, shuffle=True, num_workers=2, multiprocessing_context="fork"):
            print(torch.nn.functional.dropout(batch.float().cuda()))
    """)


def test_cuda_weights_are_digested_on_the_device_and_differ_from_the_cpu_by_rounding(project, gpu):
    project.write("""
        import sys, torch
        torch.manual_seed(0)
        model, rows = torch.nn.Linear(300, 300).to(sys.argv[1]), torch.randn(8, 300).to(sys.argv[1])
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            model(rows).square().mean().backward()
            optimizer.step()
    """)
    assert project.report("check", "--", PYTHON, "program.py", "cuda")["verdict"] == "clean"
    commands = [f"{PYTHON} program.py {device}" for device in ("cpu", "cuda")]
    assert project.report("compare", "--close", *commands)["verdict"] == "clean"


def test_cuda_atomics_are_named(project, gpu):
    project.expect("""
        import torch
        torch.manual_seed(0)
        values, bins = torch.randn(1 << 20, device="cuda"), torch.randint(4, (1 << 20,), device="cuda")
        totals = torch.zeros(4, device="cuda").index_add_(0, bins, values)  # <- result-differs
        print(totals.tolist())
    """)
