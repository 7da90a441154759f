"""Which loops want different numbers in each round, and which code evaluates."""

import pytest
from builder import found, notes, once, user

from rngtrace.usercode.evaluation import is_evaluation


def repeats_in(project, source, side_by_side=False):
    file = str(project.write(source))
    line = next(number for number, text in enumerate(source.splitlines(), 1) if "work(" in text)
    frame = user(line, file=file, column=source.splitlines()[line - 1].index("work("))

    def program(main):
        made = (main.seed(0, frame) for _ in range(2))
        for rng in list(made) if side_by_side else made:
            rng.draw(50)

    return once(program)


@pytest.mark.parametrize(
    "source",
    [
        "for rate in (0.1, 0.01):\n    work(rate)",
        "for batch_size in sizes:\n    work(batch_size)",
        "for train, test in folds.split(x):\n    work(x[train])",
        "for k in tqdm(range(2, 9)):\n    work(clusters=k)",
        "for i in range(len(configs)):\n    work(configs[i])",
        "scores = [work(depth) for depth in depths]",
        "for depth in depths:\n    work(depth, [0 for _ in range(3)])",
        "for _ in range(3):\n    def run():\n        for rate in rates:\n            work(rate)",
    ],
)
def test_a_sweep_may_share_a_seed(project, source):
    report = repeats_in(project, source)
    assert found(report) == [] and "makes them comparable" in notes(report)[0]


@pytest.mark.parametrize(
    "source",
    [
        "for _ in range(9):\n    work()",
        "for _ in names:\n    work()",
        "for n in range(9):\n    print(n, work())",
        "for i in range(9):\n    out[i] = work(i)",
        "for epoch in range(9):\n    work(epoch)",
        "for batch_idx, x in enumerate(data):\n    work(x)",
        "for x, y in tqdm(train_loader):\n    work(x)",
        "while not done:\n    work()",
        "for rate in rates:\n    for episode in range(9):\n        work(rate)",
        "means = [work() for _ in range(9)]",
        "work()",
    ],
)
def test_rounds_want_different_numbers(project, source):
    assert len(found(repeats_in(project, source))) == 1


def test_generators_that_live_side_by_side_are_no_sweep(project):
    assert len(found(repeats_in(project, "team = [work(name) for name in names]", side_by_side=True))) == 1


def test_rounds_inside_a_trial_still_want_different_numbers(project):
    frame = user(3, "objective", str(project.write("def objective():\n    for epoch in range(9):\n        work()")))
    assert len(found(once(lambda main: [main.seed(0, frame).draw(50) for _ in range(2)]))) == 1


def test_names_that_say_evaluation():
    yes = (
        "eval valid evaluate_policy run_validation Trainer.evaluate EvalCallback.step evaluate_trained_model valid_loop"
    )
    no = "train_and_evaluate evaluate_and_train trainEval retrieval sample_valid_action is_valid invalidate"
    assert [name for name in f"{yes} {no}".split() if is_evaluation(name)] == yes.split()
