"""One recipe's whole training, and the cheaper runs that might predict its end. There is a row for each epoch of each:

whole     The training itself.
short     The recipe in miniature, from the start, with `share` of its patches and its own decay.
preview   The whole training, paused after `share` of phase 1, then a short decay and phase 2 in miniature.

Seconds are the process's CPU time, with validation and without the test split. A run that diverges ends early.
"""

import math
import time
from contextlib import suppress

from tuner.data.pair import faults_of
from tuner.model.hardware import Hardware
from tuner.system.errors import DivergedError
from tuner.training.engine import scored_weights
from tuner.training.loop import Trainer, TrainingState
from tuner.training.schedule import lr_factor
from tuner.training.validation import validation_scores


class Recorder(Trainer):
    def __init__(self, dataset, plugins):
        super().__init__(dataset, Hardware.detect(1), plugins=plugins)
        self._start = None

    def first_weights(self, recipe):
        return self._start or super().first_weights(recipe)

    def runs(self, recipe, subset, pauses=(), shorts=(), *, with_test=True):
        """Previews are taken after each of `pauses` epochs, and short runs are as long as each of `shorts`."""
        self._rows, self._subset, self._with_test = [], subset, with_test
        pairs, state = len(self._dataset.select(subset, "train")), TrainingState()
        for pause in pauses:
            if state := state and self._record("whole", 1, recipe, state, pause):
                share, lr = pause / recipe.phase1.epochs, recipe.phase1.lr * lr_factor(recipe, recipe.phase1, pause)
                rest = miniature(recipe, pairs, share / 3, share).changed({"phase1.lr": lr})
                self._start = scored_weights(state.tensors)
                self._record("preview", share, rest, TrainingState())
                self._start = None
        if state:
            self._record("whole", 1, recipe, state)
        for share in (epochs / recipe.phase1.epochs for epochs in shorts):
            self._record("short", share, miniature(recipe, pairs, share, share), TrainingState())
        return self._rows

    def _record(self, run, share, recipe, state, until=math.inf):
        start = time.process_time()
        with suppress(DivergedError):
            for epoch in self.epochs(recipe, self._subset, state, until):
                row = {"run": run, "share": share, "epoch": epoch.epoch, "seconds": time.process_time() - start}
                state, may_be_picked = epoch.state, run == "whole" or epoch.epoch == recipe.epochs
                is_tested = self._with_test and may_be_picked and state.progress.best_epoch == epoch.epoch
                self._rows.append(row | {"validation": epoch.score, "test": self._test(recipe) if is_tested else None})
                start = time.process_time()
            return state

    def _test(self, recipe):
        engine, rows = self.engine(recipe), [self._dataset.rows(fault, "test") for fault in faults_of(self._subset)]
        return validation_scores(engine.generator, self.frames, rows, engine.hardware)["ssim"]


def miniature(recipe, pairs, first_share, second_share):
    """Each phase gets its share of its patches, in one epoch. A late discriminator gets an epoch of its own."""

    def resized(phase, share, epochs):
        patches = share * phase.epochs * phase.patches_an_epoch(pairs)
        return {"epochs": epochs, "patches": max(1, math.ceil(patches / max(1, epochs)))}

    joins_late = recipe.adversarial and recipe.discriminator.start_epoch > 0
    return recipe.changed(
        {
            "phase1": resized(recipe.phase1, first_share, 1),
            "phase2": resized(recipe.phase2, second_share, min(recipe.phase2.epochs, 1 + joins_late)),
            "discriminator.start_epoch": int(joins_late),
            "schedule": {"decay": "cosine", "average": recipe.schedule.average ** (1 / second_share)},
            "early_stopping": None,
        }
    )
