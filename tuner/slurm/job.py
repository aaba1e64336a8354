"""Inside a SLURM job: run the command, keep its nodes alive, and requeue when there is work left."""

import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tuner.slurm import control, steps
from tuner.slurm.control import JobState
from tuner.slurm.head import running_head
from tuner.system.errors import RunError
from tuner.system.stopping import WORK_LEFT, Stopped

_MOST_STEP_RESTARTS = 3


@dataclass(frozen=True)
class Work:
    """What a job is to do."""

    folder: Path
    arguments: Sequence[str]
    needs_ray: bool
    gpus: int
    requeues: int
    again: Callable[[], str]
    """Gives the command that launches the rest of the work."""


class Job:
    """Runs one command for as long as SLURM lets it."""

    def __init__(self, work: Work, say: Callable[[str], None]) -> None:
        self._work, self._say = work, say
        self._command: subprocess.Popen[bytes] | None = None
        self._was_stopped = self._wants_requeue = False

    def run(self) -> int:
        """Return the job's exit code."""
        if control.restarts() > self._work.requeues:
            return self._end(f"this job has been requeued more than {self._work.requeues} times")
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, self._pass_on)
        try:
            code = self._run_command()
        except Stopped:
            code = WORK_LEFT
        except RunError as error:  # The nodes could not join. Others may.
            self._say(str(error))
            code, self._was_stopped, self._wants_requeue = WORK_LEFT, True, True
        if code < 0 and not self._was_stopped:
            self._end(f"its command was killed by {signal.Signals(-code).name}, perhaps for want of --mem")
            return 1
        return code if code == 0 or not self._was_stopped else self._requeue()

    def _pass_on(self, number: int, _: object) -> None:
        was_stopped, self._was_stopped = self._was_stopped, True
        self._wants_requeue |= number == signal.SIGUSR1
        if self._command is not None:
            self._command.send_signal(number)
        elif not was_stopped:
            raise Stopped(signal.Signals(number).name)

    def _run_command(self) -> int:
        work = self._work
        with ExitStack() as stack:
            start_step: Callable[[], steps.Step] = steps.start_lookout
            arguments = list(work.arguments)
            if work.needs_ray:
                head = stack.enter_context(running_head(work.folder))
                start_step = partial(steps.start_nodes, head, work.gpus, self._say)
                arguments += ["--address", head]
            self._step = start_step()
            stack.callback(lambda: steps.end(self._step))
            self._command = command = subprocess.Popen([*steps.TUNER, *arguments])
            restarts = 0
            while command.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    command.wait(1)
                if self._step.poll() is not None and not self._was_stopped:
                    restarts += 1
                    self._restart_or_stop(start_step, may_restart=restarts <= _MOST_STEP_RESTARTS)
            # The command may have failed for the loss of its nodes, before their step had ended.
            self._was_stopped |= command.returncode != 0 and JobState.now().is_preempted
            return command.returncode

    def _restart_or_stop(self, start_step: Callable[[], steps.Step], *, may_restart: bool) -> None:
        assert self._command is not None
        state = JobState.now()
        if state.is_preempted:
            self._say("This job has been preempted.")
        elif state.is_running and may_restart:
            self._say("The job's step has died, and is started again.")
            steps.end(self._step)
            try:
                self._step = start_step()
            except RunError as error:
                self._say(str(error))
            else:
                return
        self._was_stopped = True
        self._wants_requeue |= state.is_running
        self._command.send_signal(signal.SIGTERM)

    def _requeue(self) -> int:
        state, requeues = JobState.now(), self._work.requeues
        if state.is_requeued:
            self._say("SLURM has requeued this job.")
            return WORK_LEFT
        if not (state.is_preempted or (state.is_running and self._wants_requeue)):
            return self._end("this job was cancelled")
        if control.restarts() >= requeues:
            return self._end(f"this job has used its {requeues} requeues")
        self._say(f"Requeueing, {control.restarts() + 1} of at most {requeues} times.")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        refusal = control.requeue()
        return self._end(f"SLURM will not requeue this job ({refusal})") if refusal else WORK_LEFT

    def _end(self, reason: str) -> int:
        self._say(f"There is work left, but {reason}. To go on: {self._work.again()}")
        return WORK_LEFT
