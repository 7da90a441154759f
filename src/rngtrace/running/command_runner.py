"""Make a check's runs of a command, and tell the user how each is getting on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from rngtrace.inside.record.context import Context
from rngtrace.model.trace import Ending
from rngtrace.running import pace
from rngtrace.running.keeping import Keeper
from rngtrace.running.launch import Capture, launch
from rngtrace.running.pace import Length, Pace
from rngtrace.running.plan import Plan
from rngtrace.running.runner import Runner
from rngtrace.running.step_limit import Arrivals

_SHORTER_RUNS = (
    "a check need not see whole runs: --steps 200 stops each after 200 steps, and --for 2m after two minutes"
)
_NO_STEP_YET = (
    "no step of a torch optimizer or a gymnasium env has been seen, so --steps has no effect yet; try --for 2m"
)


class CommandRunner(Runner):
    starts_processes = True

    def __init__(
        self,
        folder: str,
        keeper: Keeper,
        command: Sequence[str],
        capture: Capture,
        tell: Callable[[str], None],
        max_runs: int,
        can_be_cut: bool = True,
    ) -> None:
        """`can_be_cut` says whether the question allows `--steps` and `--for`."""
        super().__init__(folder, keeper, tell, max_runs)
        self._command, self._capture, self._can_be_cut = command, capture, can_be_cut
        self._first: Length | None = None
        self._has_given_advice = False

    def _advise(self, so_far: Length, arrivals: Arrivals | None) -> None:
        """Say once how to make the runs shorter, if the first is long and nothing is going to stop it."""
        will_stop = self._capture.limit or (arrivals and arrivals.saw_a_step)
        if (
            self.runs == 1
            and self._can_be_cut
            and so_far.seconds > pace.LONG_RUN_S
            and not (will_stop or self._has_given_advice)
        ):
            self._has_given_advice = True
            self.tell(_NO_STEP_YET if arrivals else _SHORTER_RUNS)

    def execute(self, context: Context, variables: dict[str, str], plan: Plan) -> Ending:
        capture = self._capture if plan.stop.is_shown else replace(self._capture, target=None)
        first = None if self.runs == 1 or plan.program else self._first

        def say(so_far: Length) -> None:
            self.tell(pace.report_on(self.runs, so_far, first, logs_alike=not plan.hold.is_an_experiment))

        def meanwhile(arrivals: Arrivals | None) -> None:
            meter()
            self._advise(meter.length, arrivals)

        meter, context = Pace(context.runs[0], say, first), replace(context, steps=capture.steps)
        command = plan.program or self._command
        ending = launch(command, context, variables, capture, plan.stop, self.keeper, self.began, meanwhile)
        self._first = meter.length if self.runs == 1 else self._first
        return ending
