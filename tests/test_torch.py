"""What the torch adapter assumes about torch."""

from helpers import EXAMPLES, NO_SEARCH, PYTHON, faults, needs

pytestmark = needs("torch")


def test_the_list_of_leaf_ops_is_whole(project):
    project.write("""
        import re, torch
        from rngtrace.libraries.torch.kernels import LEAF_OPS
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        composite = ["CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"]
        leaves = set()
        for name in torch._C._dispatch_get_all_op_names():
            base, _, overload = name.removeprefix("aten::").partition(".")
            if name.startswith("aten::") and not re.search("backward|sdp_choice|for_cpu|softmax", name):
                tagged = torch.Tag.nondeterministic_seeded in getattr(getattr(torch.ops.aten, base), overload or "default").tags
                if tagged and not any(has_kernel(name, key) for key in [*composite, "BackendSelect"]):
                    leaves.add(name.removeprefix("aten::"))
        print(len(leaves) > 30, leaves - set(LEAF_OPS))
    """)
    assert project.python("program.py").stdout == "True set()\n"


def test_a_call_is_one_draw_if_and_only_if_it_moves_the_state(project):
    project.write("""
        import torch, rngtrace
        from torch import distributions, nn
        x, p = torch.ones(2, 3, 4), torch.full((3,), 0.5)
        lstm, attention = nn.LSTM(4, 4, 2, dropout=0.5), nn.MultiheadAttention(4, 2, dropout=0.5)
        scripted = torch.jit.CompilationUnit("def f(x):\\n    return torch.rand_like(x)\\n").f
        calls = '''torch.rand(2); torch.randn(2); torch.randint(9, (2,)); torch.randperm(4); torch.randperm(1)
            torch.bernoulli(p); torch.poisson(p); torch.multinomial(p, 1); torch.multinomial(p, 5, True)
            torch.normal(p, p); torch.normal(0.0, p); torch.normal(0.0, 1.0, (2,)); torch.binomial(p * 8, p)
            p.clone().cauchy_(); p.clone().geometric_(0.5); p.clone().log_normal_(); nn.init.orthogonal_(x[0].clone())
            distributions.Gamma(p, p).sample(); distributions.Dirichlet(p).sample(); nn.functional.gumbel_softmax(p)
            nn.Dropout2d()(x[None]); nn.AlphaDropout()(x); nn.RReLU()(-x); lstm(x[:1]); attention(x, x, x); scripted(x)
            nn.Dropout().eval()(x); nn.Dropout(0)(x); torch.rand(0); torch.rand(2, device="meta"); x + 1'''
        for call in calls.replace("\\n", ";").split(";"):
            before = torch.get_rng_state()
            with rngtrace.trace() as run:
                eval(call.strip())
            report, moved = rngtrace.audit(run), not torch.equal(before, torch.get_rng_state())
            if report.draws != moved or "not seen: C" in str(report) or b"(unseen)" in open(f"{run.path}/main.jsonl", "rb").read():
                print(call, report.draws, moved)
        print("done")
    """)
    result = project.python("program.py")
    assert result.stdout == "done\n", result.stderr


def test_weights_from_the_global_stream_in_a_function_that_takes_a_seed(project):
    project.write("""
        import numpy as np, torch, rngtrace
        def train(seed):
            data = np.random.default_rng(seed).random(3)
            return torch.nn.Linear(3, 1)(torch.from_numpy(data).float())
        torch.manual_seed(0)
        print([(f.code, f.severity, f.site.line) for f in rngtrace.check(train, seed=0).findings])
    """)
    assert project.python("program.py").stdout == "[('inherited-state', 'warning', 4)]\n"


def test_a_compilation_is_no_fault(project):
    project.expect("""
        import torch
        torch.manual_seed(0)
        model = torch.compile(torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout()), backend="aot_eager")
        for size in (2, 3, 3):
            model(torch.randn(size, 4)).sum().backward()
    """)


def test_hogwild_is_called_asynchronous(project):
    report = project.check("""
        import random, time, torch, torch.multiprocessing as mp
        def train(model, rank):
            torch.manual_seed(rank)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for _ in range(200):
                time.sleep(random.SystemRandom().random() / 200)
                model(torch.randn(3)).sum().backward(), optimizer.step(), optimizer.zero_grad()
        torch.manual_seed(9)
        model = torch.nn.Linear(3, 1).share_memory()
        torch.optim.SGD(model.parameters(), 0.1)
        workers = [mp.get_context("fork").Process(target=train, args=(model, rank)) for rank in range(2)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """)
    assert faults(report) == [("result-differs", 7)] and "no seed will fix it" in report["findings"][0]["help"]


def test_the_training_example_and_its_twin(project):
    assert faults(project.report("check", "--", PYTHON, EXAMPLES / "train.py")) == [("unseeded", 27), ("unseeded", 38)]
    assert project.report("check", "--", PYTHON, EXAMPLES / "train_fixed.py")["verdict"] == "clean"


def test_many_weighted_samples_from_a_sets_order(project):
    project.expect("""
        import torch
        torch.manual_seed(0)
        weights = [float(name) for name in {str(number) for number in range(1, 2000)}]
        list(torch.utils.data.WeightedRandomSampler(weights, 5000))  # <- draw-input
    """)


def test_dropout_on_a_nested_tensor(project):
    project.expect(
        """
        import torch
        x = torch.nested.nested_tensor([torch.ones(20, 4), torch.ones(3, 4)])
        print(torch.nn.functional.dropout(x).unbind())  # <- unseeded
    """,
        *NO_SEARCH,
    )
