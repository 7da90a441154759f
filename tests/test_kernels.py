"""Ops that don't repeat. On two CPU threads some really race; for the rest, a stand-in is called one."""

import os

import pytest
from helpers import needs

pytestmark = needs("torch")


def errors(report):
    found = [each for each in report["findings"] if each["severity"] == "error"]
    return sorted(found, key=lambda finding: finding["site"]["line"])


def details(finding):
    return " | ".join(f"{each['label']}: {each['text']}" for each in finding["details"])


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")
def test_all_that_race_are_found_in_six_runs_and_a_backward_op_at_its_forward(project):
    report = project.expect(
        """
        import torch
        torch.set_num_threads(2)
        torch.use_deterministic_algorithms(False)
        torch.manual_seed(0)
        table, norm = torch.nn.Parameter(torch.randn(50, 64)), torch.nn.BatchNorm1d(64)
        optimizer = torch.optim.SGD([table], 0.1)
        for step in range(8):
            ids = torch.randint(50, (40_000,))
            rows = table[ids]  # <- result-differs
            totals = torch.zeros(50, 64).index_put_((ids,), torch.randn(40_000, 64), accumulate=True)  # <- result-differs
            optimizer.zero_grad()
            ((rows * torch.randn(40_000, 1)).mean() + (norm(table) * totals).mean()).backward()
            optimizer.step()
    """,
        "--diff",
    )
    patch = report["patch"]
    assert "-torch.use_deterministic_algorithms(False)\n+torch.use_deterministic_algorithms(True)\n" in patch["diff"]
    assert len(report["runs"]) - len(patch["runs"]) == 6
    assert report["caveats"] == [] and report["result"]["size"]["starts_as_rounding"]
    for finding in errors(report):
        assert "deterministic kernels cure it" in details(finding) and "cost: a step took" in details(finding)
        assert finding["source"]["kind"] == "kernels" and "use_deterministic_algorithms" in finding["help"]
    assert sum("IndexBackward" in details(finding) for finding in errors(report)) == 1


# Each call of `shake` adds another rounding, as a race would.
SHAKY = """
    import ctypes, itertools, sys, time, types, torch
    torch.set_num_threads(2)
    torch.manual_seed(0)
    calls, pid = itertools.count(), ctypes.CDLL(None).getpid()
    def shake(x):
        return x * (1 + 2e-14 * next(calls) + 1e-17 * (pid % 1000) * 20)
    def op(name, function):
        torch.library.define(f"toy::{name}", "(Tensor x) -> Tensor")
        torch.library.impl(f"toy::{name}", "cpu", function)
        return getattr(torch.ops.toy, name)
    is_on = torch.are_deterministic_algorithms_enabled
    values = torch.rand(50, dtype=torch.float64)
"""


def test_ops_that_the_switch_refuses_or_leaves_as_they_are_and_a_triton_kernel(project):
    """A module with the shape of Triton's `JITFunction` stands in for it."""
    for package in ("triton", "triton/runtime"):
        project.write("", f"site-packages/{package}/__init__.py")
    source = "class JITFunction:\n  def __init__(self, fn): self.fn = fn\n"
    project.write(
        source + "  def run(self, *args, grid, warmup): self.fn(*args)\n", "site-packages/triton/runtime/jit.py"
    )
    report = project.expect(
        SHAKY
        + """
    def refuse(x):
        if is_on() and not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError("this does not have a deterministic implementation")
        return x + 0
    cured = op("cured", lambda x: x + 0 if is_on() else shake(x))
    upsample, steady, custom = op("upsample", lambda x: shake(refuse(x))), op("steady", refuse), op("custom", shake)
    noisy = op("noisy", lambda x: x + torch.rand_like(x))
    values = noisy(steady(values))
    values = cured(values)  # <- result-differs
    values = upsample(values)  # <- result-differs
    values = custom(values)  # <- result-differs

    sys.path.insert(0, "site-packages")
    from triton.runtime.jit import JITFunction
    @JITFunction
    def add_into(values, totals):
        totals.numpy()[:] += shake(values.numpy())
    @JITFunction
    def count(totals):
        totals.numpy()[:] += 1
    totals = torch.zeros_like(values)
    count.run(totals, grid=(1,), warmup=False)
    add_into.run(values, totals, grid=(1,), warmup=False)  # <- result-differs
    print(totals.sum().item())
    """
    )
    cured, refused, custom, triton = errors(report)
    assert "the Triton kernel add_into" in triton["help"] and "atomics" in triton["help"]
    assert "warn_only=True" in cured["help"] and "would raise: toy.steady" in details(cured)
    assert "it has no deterministic kernel" in details(refused) and 'mode="nearest"' in refused["help"]
    assert "does not cure it" in details(custom) and "use_deterministic_algorithms" not in custom["help"]


def test_a_second_cause_is_found_behind_a_kernel(project):
    project.expect(
        SHAKY
        + """
    values = op("cured", lambda x: x + 0 if is_on() else shake(x))(values)  # <- result-differs
    print(values.sum().item())
    print(list({"a", "b", "c", "d"}))  # <- result-differs
    """
    )


def test_an_algorithm_that_is_chosen_by_timing(project):
    """An op that goes by the pid in benchmark mode stands in for cuDNN."""
    report = project.expect(
        SHAKY
        + """
    if doubling := sys.modules.get("rngtrace.libraries.torch.doubling"):
        doubling.OpDoubler.is_timed = lambda *_: torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    convolution = op("convolution", lambda x: x * (1 + 1e-15 * (pid % 500) * torch.backends.cudnn.benchmark))
    values = convolution(values)  # <- result-differs
    print(values.sum().item())
    """
    )
    (finding,) = errors(report)
    assert finding["help"].endswith("cudnn.benchmark = False") and "kernels cure it" in details(finding)
    assert report["caveats"] == []


def test_a_kernel_is_found_in_runs_that_are_stopped_after_some_steps(project):
    report = project.expect(
        SHAKY
        + """
    cured, weight = op("cured", lambda x: x + 0 if is_on() else shake(x)), torch.nn.Parameter(values.clone())
    optimizer = torch.optim.SGD([weight], 0.1)
    while True:
        weight.grad = cured(values)  # <- result-differs
        optimizer.step()
    """,
        *("--steps", "4"),
    )
    assert "toy.cured on cpu: two calls differ" in details(report["findings"][0])
    assert "deterministic kernels cure it" in details(report["findings"][0])
