"""The native torch kernel must do just what the Python one does, and be missed only in speed."""

import shutil
import subprocess

import pytest
from helpers import PYTHON, needs

from rngtrace.inside.record.speedups import PURE_PYTHON
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import unpack_block

pytestmark = [
    needs("torch"),
    pytest.mark.skipif(PURE_PYTHON or not shutil.which("c++"), reason="needs a C++ compiler"),
]

IS_LOADED = "print('rngtrace/torch-kernel' in open('/proc/self/maps').read())"
DRAWS = """
    import threading, torch, rngtrace
    from torch import distributions, nn
    torch.manual_seed(0)
    x, p, own = torch.ones(2, 3, 4), torch.full((3,), 0.5), torch.Generator().manual_seed(1)
    lstm, attention = nn.LSTM(4, 4, 2, dropout=0.5), nn.MultiheadAttention(4, 2, dropout=0.5)
    scripted = torch.jit.CompilationUnit("def f(x):\\n    return torch.rand_like(x)\\n").f
    compiled = torch.compile(nn.Dropout(), backend="aot_eager")
    def work():
        yield torch.rand(2), torch.randn(2, generator=own), torch.randint(9, (2,)), torch.randperm(4), torch.randperm(1)
        yield torch.bernoulli(p), torch.poisson(p), torch.multinomial(p, 1), torch.multinomial(p, 5, True, generator=own)
        yield torch.normal(p, p), torch.normal(0.0, p), torch.normal(p, 2.0, out=p.clone()), p.clone().uniform_(0, 2)
        yield p.clone().cauchy_(), p.clone().random_(5), distributions.Gamma(p, p).sample(), nn.RReLU()(-x), torch.rand(0)
        yield lstm(x)[0], attention(x, x, x)[0], scripted(x), compiled(x), nn.Dropout().eval()(x)
        yield torch.vmap(lambda row: torch.multinomial(row, 1), randomness="different")(x[0]), torch.native_dropout(x, 0.5, True)[0]
        yield torch.utils.checkpoint.checkpoint(nn.Dropout(), x.clone().requires_grad_(), use_reentrant=False).sum().backward()
        yield torch.rand(2, generator=torch.Generator().manual_seed(int(torch.empty((), dtype=torch.int64).random_())))
        try:
            torch.multinomial(-p, 1)
        except RuntimeError as error:
            yield error
    for round in range(40):
        print(*work())
        if round == 20:
            torch.manual_seed(2)
    for turn in range(60):  # with no seeding between them, these become routine; their arguments vary
        print(torch.rand(turn % 3), torch.multinomial(p, 1 + turn % 2), p.clone().uniform_(0, turn % 4), nn.Dropout()(x))
        print(torch.native_dropout(x, 0.5, turn % 3 > 0)[0], torch.randn(2, generator=own if turn % 2 else None))
    thread = threading.Thread(target=lambda: print(*work()))
    thread.start(), thread.join()
"""


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The variables under which the kernel is found."""
    cache = tmp_path_factory.getbasetemp().parent / "kernel-cache"  # shared by all workers
    command = ["env", f"XDG_CACHE_HOME={cache}", PYTHON, "-m", "rngtrace", "build-speedups"]
    with pytest.importorskip("filelock").FileLock(f"{cache}.lock"):  # it comes with torch
        subprocess.run(command, check=True)
    return {"XDG_CACHE_HOME": str(cache)}


@pytest.fixture
def unbuilt(tmp_path):
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


def comparable(project, run):
    """Less the streams that begin with entropy: torch's first, and those that imports make."""
    events, (process,) = project.events(run), read_trace(run).processes
    others = {
        e["id"] for e in events if e["event"] == "stream" and (e["library"] != "torch" or e["source"] == "never-seeded")
    }
    kept = [e for e in events if e["event"] not in ("tick", "draws") and e.get("stream", e.get("id")) not in others]
    draws = [draw for block in process.blocks for draw in zip(*unpack_block(block), strict=True)]
    return (
        [{name: value for name, value in event.items() if name not in ("time", "id", "run", "pid")} for event in kept],
        [(slot, digest) for slot, digest in draws if process.slots[slot].stream.id not in others],
    )


def test_both_kernels_write_the_same_trace(project, built, unbuilt):
    project.write(DRAWS + "    " + IS_LOADED)
    untraced = project.python("program.py").stdout.removesuffix("False\n")
    for level in ("draws", "seeds"):
        native = project.record(None, f"native-{level}", "--level", level, env=built)
        python = project.record(None, f"python-{level}", "--level", level, env=unbuilt)
        assert (native.stdout, python.stdout) == (untraced + "True\n", untraced + "False\n"), native.stderr
        assert comparable(project, f"native-{level}") == comparable(project, f"python-{level}")
    assert project.report("audit", "native-draws")["draws"] > 41 * 20


def test_only_a_user_who_would_gain_is_told_of_it_and_only_once(project, built, unbuilt):
    def is_told(run, draws, env):
        source = f"import torch\nfor _ in range({draws}): torch.rand(1)"
        return "`rngtrace build-speedups` saves that" in project.record(source, run, env=env).stderr

    runs = [("few", 10, unbuilt), ("native", 20_000, built), ("many", 20_000, unbuilt), ("again", 20_000, unbuilt)]
    assert [is_told(*each) for each in runs] == [False, False, True, False]


def test_blocks_forks_and_a_strict_error(project, built):
    project.write(f"""
        import os, traceback, torch, rngtrace
        try:
            with rngtrace.trace(strict=True):
                torch.seed()
                torch.rand(2)
        except rngtrace.UnseededError as error:
            print([frame.line for frame in traceback.extract_tb(error.__traceback__)])
        torch.manual_seed(0)
        for level in ("seeds", "draws", "seeds", "draws"):
            with rngtrace.trace(level=level) as run:
                torch.rand(2), torch.rand(2), torch.rand(2)
                if not os.fork():
                    torch.rand(2), os._exit(0)
                os.wait()
            torch.rand(2)
            print(rngtrace.audit(run).streams, rngtrace.audit(run).draws)
        {IS_LOADED}
    """)
    result = project.python("program.py", env=built)
    assert result.stdout.splitlines() == ["['torch.rand(2)']", *["2 2", "2 4"] * 2, "True"], result.stderr


def test_a_damaged_build_is_passed_over_and_built_again(project, built, unbuilt):
    assert "native torch kernel: in use" in project.rngtrace("--version", env=built).stdout
    shutil.copytree(built["XDG_CACHE_HOME"] + "/rngtrace", "cache/rngtrace", ignore=shutil.ignore_patterns("tmp*"))
    (build,) = project.folder.glob("cache/rngtrace/torch-kernel-*")
    whole = build.read_bytes()
    for state, data in [("damaged", whole[: len(whole) // 2]), ("not built for this torch", whole)]:
        build.write_bytes(data)
        if data is whole:  # as if for another torch
            build.rename(build.with_name(build.name.replace("kernel-", "kernel-0")))
        assert f"kernel: {state}; run `rngtrace build-speedups`" in project.rngtrace("--version", env=unbuilt).stdout
        result = project.record(f"import torch\ntorch.manual_seed(0), torch.rand(2)\n{IS_LOADED}", state, env=unbuilt)
        assert (result.stdout, project.report("audit", state)["draws"]) == ("False\n", 1)


@pytest.mark.parametrize(
    ("compiler", "said"), [("no-such-compiler", "no C++ compiler: no-such-compiler"), ("false", "did not compile")]
)
def test_a_compiler_that_is_missing_or_fails(project, unbuilt, compiler, said):
    result = project.rngtrace("build-speedups", env={**unbuilt, "CXX": compiler})
    assert result.returncode == 2 and said in result.stderr
    assert not list(project.folder.glob("cache/rngtrace/*"))


def test_a_run_without_torch_is_not_told_of_it(project, unbuilt):
    assert "build-speedups" not in project.record("import random\nrandom.Random(0).random()", env=unbuilt).stderr
