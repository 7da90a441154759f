"""Reading a tensor never harms the program, and never takes two tensors for the same without having seen them.

Importing torch is slow, so two programs hold all the cases: one probes every kind of tensor, and one is searched.
"""

import json
import struct

from helpers import needs
from xxhash import xxh3_64_intdigest

pytestmark = needs("torch")

# Each kind is a function of a number. Another number gives a tensor that differs, mostly in its last value.
KINDS = """
    import mmap, warnings, torch, torch.distributed as dist
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed import _functional_collectives as collectives
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard

    warnings.simplefilter("ignore")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    mesh = init_device_mesh("cpu", (1,))

    def grid(n):
        return torch.tensor([[1.0, 0, 2, 0], [0, 0, 0, 3], [4, 0, 0, 0], [0, 5, 0, n]])

    class Wrapper(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, held, scale=1.0):
            self = torch.Tensor._make_wrapper_subclass(cls, (3, 4), (4, 1), storage_offset=4)
            self.held, self.scale = held, scale
            return self

        # As a lambda, it is not followed by the search.
        __torch_dispatch__ = classmethod(lambda cls, op, types, args, _=None: op(torch.tensor(args[0].held), *args[1:]))

    class WithMemory(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_):
            raise SystemExit("the subclass was asked")

    class Boastful(torch.Tensor):
        shape, numel = (1 << 32,), lambda self: 1 << 32

    def resized(tensor, size):
        tensor.untyped_storage().resize_(size)
        return tensor

    def on_closed_memory(n):
        memory = mmap.mmap(-1, 1 << 26)
        tensor = torch.frombuffer(memory, dtype=torch.uint8)
        memory.close()
        return tensor

    def fake(n):
        with FakeTensorMode():
            return torch.ones(4)[1:]

    def reduced(n, wait):
        total = collectives.all_reduce(grid(n), "sum", dist.group.WORLD)
        if wait:
            total.trigger_wait()
        return total[1:]

    def per_channel(values, scale):
        return torch.quantize_per_channel(values, torch.tensor([1, 1, 1, scale]), torch.zeros(4).long(), 0, torch.qint8)

    def with_gaps(rows):
        return torch.nested.narrow(rows, 1, torch.tensor([0, 0, 0, 2]), torch.tensor([1, 2, 1, 2]), layout=torch.jagged)

    READABLE = {
        "conjugate": lambda n: torch.tensor([1j]).conj() if n == 1 else torch.tensor([1j]),
        "negative": lambda n: torch._neg_view(grid(1)) if n == 1 else grid(1),
        "expanded": lambda n: grid(n).expand(10**6, 10**6, 4, 4),
        "unfolded": lambda n: torch.cat([torch.zeros(10**6), grid(n)[3]]).unfold(0, 500_000, 1),
        "zero tensor": lambda n: torch._efficientzerotensor(3, n)[1:],
        "huge COO": lambda n: torch.sparse_coo_tensor([[0, 7], [3, 9]], [1.0, n], (10**9, 10**9)),
        "COO, moved": lambda n: torch.sparse_coo_tensor([[0, n]], [1.0, 2.0], (9,)).coalesce(),
        "COO of float8": lambda n: torch.sparse_coo_tensor([[1, 1]], grid(n)[3, 2:].to(torch.float8_e5m2), (9,)),
        "CSR": lambda n: grid(n).to_sparse_csr(),
        "CSC": lambda n: grid(n).to_sparse_csc(),
        "BSR": lambda n: grid(n).to_sparse_bsr((2, 2)),
        "BSC": lambda n: grid(n).to_sparse_bsc((2, 2)),
        "nested": lambda n: torch.nested.nested_tensor([grid(1)[:1], grid(n)]),
        "nested, other rows": lambda n: torch.nested.nested_tensor([torch.ones(n), torch.ones(3 - n)]),
        "jagged": lambda n: torch.nested.nested_tensor([grid(1)[:1], grid(n)], layout=torch.jagged),
        "jagged with gaps": lambda n: with_gaps(grid(n)),
        "scale": lambda n: torch.quantize_per_tensor(grid(1) * n, n, 0, torch.qint8),
        "scales": lambda n: per_channel(torch.zeros(4, 4), float(n)),
        "masked": lambda n: torch.masked.masked_tensor(grid(n), grid(1) > 0),
        "DTensor": lambda n: DTensor.from_local(grid(n), mesh, [Shard(0)])[1:],
        "finished collective": lambda n: reduced(n, wait=True),
        "wrapper": lambda n: Wrapper(grid(n)),
        "wrapper's scale": lambda n: Wrapper(grid(1), float(n)),
        "subclass with memory": lambda n: torch.Tensor._make_subclass(WithMemory, grid(n)),
        "subclass with another shape": lambda n: grid(n).as_subclass(Boastful),
        "inference": torch.inference_mode()(grid),
        "lazy": lambda n: torch.nn.UninitializedParameter() if n == 1 else grid(n),
    }
    if torch.backends.mkldnn.is_available():
        READABLE["mkldnn"] = lambda n: grid(n).to_mkldnn()
    for dtype in {value for value in vars(torch).values() if isinstance(value, torch.dtype)}:
        if str(dtype).startswith("torch.q"):
            make = lambda n, dtype=dtype: torch.quantize_per_tensor(grid(n).view(-1)[1:], 1, 0, dtype)
        else:
            make = lambda n, dtype=dtype: torch.tensor([0] * 63 + [n - 1], dtype=torch.uint8).view(dtype).view(2, -1).t()
        READABLE[str(dtype)] = make

    UNREADABLE = {
        "freed": lambda n: resized(grid(n)[1:], 0),
        "shrunk": lambda n: resized(torch.ones(1 << 24), 8),
        "freed values": lambda n: torch.sparse_coo_tensor([[0, 1]], resized(torch.ones(3)[1:], 0), (9,)),
        "closed memory": on_closed_memory,
        "meta": lambda n: torch.ones(4, device="meta")[1:],
        "fake": fake,
        "functional": lambda n: torch._to_functional_tensor(grid(n)[1:]),
        "half a byte in": lambda n: torch.quantize_per_tensor(grid(n), 1, 0, torch.quint4x2)[3:],
        "no quantizer": lambda n: torch.empty(4, dtype=torch.qint8),
        "opaque wrapper": lambda n: Wrapper(range(n)),
    }
"""

PROBING = """
    import mmap, numpy, torch, rngtrace
    from kinds import *
    from torch.overrides import TorchFunctionMode
    from torch.utils._python_dispatch import TorchDispatchMode

    for n in 1, 1, 2:
        for name, make in READABLE.items():
            rngtrace.probe(f"readable: {name}", make(n))
        torch.vmap(lambda row: rngtrace.probe("readable: vmap", row[1:]) or row)(grid(n))
        torch.func.grad(lambda x: rngtrace.probe("readable: grad", x[1:]) or x.sum())(grid(n))

    for name, make in UNREADABLE.items():
        rngtrace.probe(f"unreadable: {name}", make(1))
    under_way = reduced(1, wait=False)
    rngtrace.probe("unreadable: collective under way", under_way)
    under_way.trigger_wait()
    memory = mmap.mmap(-1, 1 << 26)
    array = numpy.ndarray(1 << 26, "uint8", memory)[1:]
    memory.close()
    rngtrace.probe("unreadable: array on closed memory", array)

    for order in [0, 1], [1, 0]:
        rngtrace.probe("same: COO", torch.sparse_coo_tensor([order], [float(each) for each in order], (2,)))
        rngtrace.probe("same: masked", torch.masked.masked_tensor(grid(order[0]), grid(0) > 0))
        rngtrace.probe("same: gaps", with_gaps(grid(1) + order[0] * (grid(1) == 3)))
    large = torch.arange(10**7).view(2, 50, -1).transpose(1, 2)
    rngtrace.probe("same: large", large), rngtrace.probe("same: large", large.contiguous())
    rngtrace.probe("ordinary", [torch.tensor(0.5, requires_grad=True), torch.tensor([[1, 2], [3, 4]]).t(), torch.ones(1).expand(2)])

    heard = []
    class Dispatch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            heard.append(str(op))
            return op(*args, **(kwargs or {}))
    class Function(TorchFunctionMode):
        __torch_function__ = Dispatch.__torch_dispatch__
    real = [grid(1).t(), grid(1).sum(), grid(1).to_sparse()]
    for mode in Dispatch(), Function(), FakeTensorMode(), torch.autocast("cpu"), torch.device("meta"):
        with mode:
            rngtrace.probe("same: in a mode", real)
    def probing(x):
        torch.manual_seed(0)
        rngtrace.probe("same: in a mode", [x.t(), *real[1:]])
        return x + 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", torch.jit.TracerWarning)
        torch.jit.trace(probing, grid(1), check_trace=False)
    print(heard, [str(each.message) for each in caught])

    # The tracer looks at these weights before torch does.
    try:
        torch.multinomial(resized(torch.ones(9)[1:], 0), 0)
    except RuntimeError:
        pass
"""

SEARCHED = """
    import itertools, json, sys, torch, rngtrace
    from kinds import *
    from torch import nn
    from torch._higher_order_ops import map, scan, while_loop
    from torch.distributed.fsdp import fully_shard
    from torch.nn.attention.flex_attention import flex_attention
    from torch.overrides import TorchFunctionMode
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    torch.library.define("toy::shaky", "(Tensor x) -> Tensor")
    torch.library.impl("toy::shaky", "cpu", lambda x: x + next(ticks))
    ticks, graphs = itertools.count(1), set()

    def layer(x):
        y = x.sin()
        return y * 2

    def labelled(x):
        with rngtrace.scope("part"):
            rngtrace.probe("inside", x)
            return layer(x)

    def noting(graph, inputs):
        graphs.add(len(graph.graph.nodes))
        return graph.forward

    def in_two_graphs(x):
        y = layer(x)
        torch._dynamo.graph_break()
        return layer(layer(y))

    def gradient(function, x):
        x = x.clone().requires_grad_()
        function(x).sum().backward()
        return x.grad

    def sharded(x):
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            model(x).sum().backward()
            optimizer.step()
        return model(x)

    def counted(x):
        with FlopCounterMode(display=False) as counter:
            gradient(lambda x: x @ x, x)
        return counter.get_total_flops()

    def overheard(x):
        heard = []
        class Listening(TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                heard.append(function.__name__)
                return function(*args, **(kwargs or {}))
        with Listening():
            layer(torch.Tensor([1.0]))
        return heard

    def every_kind(x):
        for name, make in {**READABLE, **UNREADABLE}.items():
            if name not in ("unfolded", "shrunk", "freed values"):
                tensor = make(1)
        Wrapper(range(next(ticks))) + 0  # differs, but from an input that can't be read: no fault of the op

    class Model(nn.Module):
        forward = staticmethod(layer)

    USES = {
        "cond": lambda x: torch.cond(x.sum() > 0, layer, torch.cos, (x,)),
        "while_loop": lambda x: while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), (torch.tensor(0), x)),
        "scan": lambda x: scan(lambda total, row: (total + row, total * row), x[0].clone(), x),
        "map": lambda x: map(layer, x),
        "flex_attention": lambda x: flex_attention(*[x[None, None]] * 3),
        "fullgraph": lambda x: gradient(torch.compile(layer, backend="aot_eager", fullgraph=True), x),
        "probe in fullgraph": torch.compile(labelled, backend="eager", fullgraph=True),
        "graph break": lambda x: (torch.compile(in_two_graphs, backend=noting)(x), sorted(graphs)),
        "export": lambda x: str(torch.export.export(Model(), (x,)).graph),
        "TorchScript": lambda x: torch.jit.trace(layer, x).code,
        "checkpoint": lambda x: gradient(lambda x: checkpoint(layer, x, use_reentrant=False), x),
        "vmap": torch.vmap(layer),
        "functionalize": torch.func.functionalize(lambda x: layer(x)[1:]),
        "FSDP2": sharded,
        "dispatch mode": counted,
        "function mode": overheard,
        "every kind": every_kind,
    }

    def use_all():
        outcomes = []
        for name, use in USES.items():
            torch.manual_seed(0)
            try:
                outcomes.append((name, repr(use(grid(1)))))
            except Exception as error:
                outcomes.append((name, f"raised {error!r}"))
        return dict(outcomes)

    def work():
        if sys.gettrace():  # only in the two runs that look at each value, since the others cost time
            print(json.dumps(use_all()))
        return torch.ops.toy.shaky(grid(1))

    messages = [finding.message for finding in rngtrace.check(work).findings]
    print(json.dumps(use_all()))

    def train(wrap):
        weights = nn.Parameter(wrap(grid(next(ticks))))
        torch.optim.SGD([weights]).step()

    def train_compiled():
        torch.compile(torch.optim.SGD([nn.Parameter(grid(next(ticks)))]).step, backend="eager")()

    def model_with_a_hook():
        model = nn.Linear(1, 1).requires_grad_(False)
        model.weight.fill_(next(ticks))
        model.register_state_dict_pre_hook(lambda *_: sys.exit("the hook ran"))
        return model

    differing = {
        "sparse": lambda: train(torch.Tensor.to_sparse),
        "DTensor": lambda: train(lambda x: DTensor.from_local(x, mesh, [Shard(0)])),
        "compiled step": train_compiled,
        "returned model": model_with_a_hook,
    }
    missed = []
    for name, function in differing.items():
        seeded = lambda: torch.manual_seed(0) and function()
        if "the result differs" not in str(rngtrace.compare(seeded, seeded)):
            missed.append(name)
    print(json.dumps([messages, missed]))
"""


def run(project, source, **variables):
    project.write(KINDS, "kinds.py")
    project.write(source)
    result = project.python("-X", "faulthandler", "program.py", env=variables)
    assert result.returncode == 0 and "tracing has stopped" not in result.stderr, result.stderr
    return result.stdout


def probes(project, prefix):
    """Return the values of each probe whose name starts so, in order; None for one that was not read."""
    found = {}
    for event in project.events(next(project.folder.glob("runs/*/main.jsonl")).parent):
        if event["event"] == "probe" and event["name"].startswith(prefix):
            found.setdefault(event["name"], []).append(None if event.get("unread") else list(event["values"].values()))
    assert found
    return found


def test_probes_of_every_kind_of_tensor(project):
    printed = run(project, PROBING, RNGTRACE="runs")
    for name, (first, again, other) in probes(project, "readable").items():
        assert first and other and first == again and first[0][0] != other[0][0], name
    for name, values in probes(project, "unreadable").items():
        assert values == [None], name
    for name, values in probes(project, "same").items():
        assert values[0] and all(value == values[0] for value in values), name
    assert printed == "[] []\n", "a mode or a tracer noticed the reading"

    as_in_stored_traces = [
        [hex(xxh3_64_intdigest(b"()" + struct.pack("f", 0.5))), "0.5"],
        [hex(xxh3_64_intdigest(b"(2, 2)" + struct.pack("4q", 1, 3, 2, 4))), "tensor(2, 2)"],
        [hex(xxh3_64_intdigest(b"(2,)" + struct.pack("2f", 1, 1))), "tensor(2,)"],
    ]
    assert probes(project, "ordinary") == {"ordinary": [as_in_stored_traces]}


def test_the_search_changes_nothing_and_checks_see_all_weights(project):
    *watched, untraced, (messages, missed) = map(json.loads, run(project, SEARCHED).splitlines())
    assert not [outcome for outcome in untraced.values() if outcome.startswith("raised")]
    assert watched == [untraced, untraced]
    assert len(messages) == 1 and "toy.shaky gave other outputs from the same inputs" in messages[0]
    assert not missed, "weights that differ were taken for the same"
