"""`replicas-differ` and `data-overlap`, on ranks that are built in memory."""

from array import array

import pytest
from builder import Run, audit, found

from rngtrace.format import events
from rngtrace.format.codec import pack
from rngtrace.format.events import Exchange, Parameter


def ranks(run, *exchanges, count=2, job="a"):
    for rank in range(count):
        process = run.main.start(f"{job}-{rank}")
        process.emit(events.RankEvent(rank=rank, job=job))
        for exchange, *members in exchanges:
            if rank in (members := members or list(range(count))):
                process.emit(events.GroupEvent(exchange=exchange, ranks=members))
        process.seed(rank, at=1).draw(2)
        yield rank, process


def train(process, values, copies=None, gradients=None, name="w", **marks):
    """`values` are the digests of one parameter before the first step, and after each."""
    optimizer = next(process.ids)
    parameter = Parameter(name, "(2,)", name, copies=copies, **marks)
    process.emit(events.OptimizerEvent(id=optimizer, name=name, stack=process.stack(7), parameters=[parameter]))
    for number in range(1, len(values)):
        digests = {
            "before": values[number - 1],
            "after": values[number],
            "gradients": gradients and gradients[number - 1],
        }
        packed = {field: pack(array("I", [digest])) for field, digest in digests.items() if digest}
        process.emit(events.StepEvent(optimizer=optimizer, number=number, **packed))


def parts(rank):
    return [1, 2, 3 + 10 * rank, 4 + 10 * rank]


def messages(run):
    return [finding.message for finding in audit(run).findings]


@pytest.mark.parametrize(
    ("exchanges", "is_a_fault"),
    [
        ([Exchange.GRADIENTS], True),
        ([Exchange.SHARDS], True),
        ([], False),
        ([Exchange.OTHER], False),
        ([Exchange.GRADIENTS, Exchange.ACTIVATIONS], False),
        ([Exchange.GRADIENTS, Exchange.PARTS], False),
    ],
)
def test_a_parameter_that_nothing_looks_after(exchanges, is_a_fault):
    run = Run()
    for rank, process in ranks(run, *([each] for each in exchanges)):
        train(process, parts(rank))
    assert found(audit(run)) == [("replicas-differ", 7)] * is_a_fault


def test_only_ranks_with_the_same_shard_are_compared():
    run = Run()
    for rank, process in ranks(run, [Exchange.SHARDS], [Exchange.GRADIENTS, 0, 2], [Exchange.GRADIENTS, 1, 3], count=4):
        train(process, [digest + 100 * (rank % 2) for digest in parts(rank == 3)], copies=[rank % 2, rank % 2 + 2])
    assert messages(run) == ["`w` differs between rank 1 and rank 3 from step 2 on"]


def test_two_jobs_side_by_side_are_not_mixed_up():
    run = Run()
    one, other = ranks(run, [Exchange.GRADIENTS]), ranks(run, [Exchange.GRADIENTS], job="b")
    for job, (_, process) in [(0, next(one)), (1, next(other)), (1, next(other)), (0, next(one))]:
        train(process, parts(job), copies=[0, 1])
    assert messages(run) == []


@pytest.mark.parametrize(("gradients", "is_a_fault"), [([5, 6, 7], True), ([5, 5, 5], False)])
def test_equal_gradients_make_replicas_unless_they_never_change(gradients, is_a_fault):
    run = Run()
    for rank, process in ranks(run, [Exchange.OTHER]):
        train(process, [digest + 50 * rank for digest in range(1, 5)], gradients=gradients)
    assert ["other first weights" in message for message in messages(run)] == [True] * is_a_fault


def load(process, batches, **facts):
    feed = next(process.ids)
    process.emit(events.FeedEvent(id=feed, stack=process.stack(5), **{"name": "Sampler", "loader": 0, **facts}))
    for steps, rows in enumerate(batches):
        packed = {"rows": pack(array("I", rows)), "indices": pack(array("Q", rows))}
        process.emit(events.BatchEvent(feed=feed, steps=steps, count=len(rows), **packed))


OVERLAPPING = [[[1, 2], [3, 4], [5, 6], [7, 8]], [[4, 3], [2, 1], [9, 10], [11, 12]]]


@pytest.mark.parametrize(
    ("shares", "facts", "is_a_fault"),
    [
        (OVERLAPPING, {}, True),
        (OVERLAPPING, {"replaces": True}, False),
        (OVERLAPPING, {"name": "RASampler"}, False),
        (OVERLAPPING, {"evaluates": True}, False),
        ([[[1, 2], [3, 4], [5, 6]], [[7, 8], [9, 10], [11, 1]]], {"dataset": "a", "holds": 20}, False),  # padding
        ([[[1, 2], [3, 4], [5, 6]], [[7, 1], [9, 10], [11, 12]]], {"dataset": "a", "holds": 20}, True),
        ([[[1, 2], [3, 4], [5, 6]], [[7, 1], [9, 10], [11, 12]]], {}, False),  # the data may hold a row twice
        ([[[1, 2], [3, 1], [2, 4], [5, 6]], [[3, 2], [1, 3], [4, 2], [7, 8]]], {}, False),  # it has few different rows
    ],
)
def test_when_shares_overlap(shares, facts, is_a_fault):
    run = Run()
    for rank, process in ranks(run, [Exchange.GRADIENTS]):
        load(process, shares[rank], **facts)
    assert found(audit(run)) == [("data-overlap", 5)] * is_a_fault


def test_a_verdict_says_if_the_ranks_weights_were_not_recorded():
    run = Run()
    for _, process in ranks(run, [Exchange.GRADIENTS]):
        process.emit(events.OptimizerEvent(id=99, name="SGD", stack=process.stack(7), parameters=[]))
    assert "--results" in audit(run).caveats[0]
