"""What goes on between training steps: checkpoints, the progress file, and stopping on SIGTERM."""

import json
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from densemble.ensemble.checkpoints import Checkpoint, TrainingState
from densemble.errors import DensembleError
from densemble.storage.atomic import write_text

log = logging.getLogger(__name__)
_REPORT_SECONDS = 3.0


@dataclass(frozen=True)
class Supervision:
    name: str = "the member"
    checkpoint: Checkpoint | None = None
    progress: Path | None = None
    """A JSON file: name, step, steps, epoch, epochs, validation loss, seconds_left, updated (Unix time)."""

    @contextmanager
    def watching(self, state: TrainingState, steps: int, epochs: float) -> Iterator[Callable[[], None]]:
        """Resume `state`, and yield a function to call after each step."""
        if self.checkpoint:
            self.checkpoint.restore(state)
        first_step = state.step
        started = saved = time.monotonic()
        reported = -_REPORT_SECONDS
        terminated = threading.Event()

        def after_step() -> None:
            nonlocal saved, reported
            now, stopping = time.monotonic(), terminated.is_set()
            if self.checkpoint and (stopping or now - saved >= self.checkpoint.seconds):
                self.checkpoint.save(state)
                saved = now
            if stopping:
                raise DensembleError(f"{self.name} was stopped at step {state.step}; it will resume there")
            if now - reported >= _REPORT_SECONDS:
                self._report(state, steps, epochs, (now - started) / (state.step - first_step))
                reported = now

        catch = self.checkpoint is not None and threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set()) if catch else None
        try:
            yield after_step
            # A failure to write the model must not cost the training.
            if self.checkpoint:
                self.checkpoint.save(state)
            self._report(state, steps, epochs, 0.0)
        finally:
            if catch:
                signal.signal(signal.SIGTERM, previous)

    def _report(self, state: TrainingState, steps: int, epochs: float, seconds_per_step: float) -> None:
        if self.progress:
            progress = {
                "name": self.name,
                "step": state.step,
                "steps": steps,
                "epoch": epochs * state.step / steps,
                "epochs": epochs,
                "loss": state.history[-1]["validation_loss"],
                "seconds_left": seconds_per_step * (steps - state.step),
                "updated": time.time(),
            }
            write_text(self.progress, json.dumps(progress))
