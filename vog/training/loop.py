"""The one training loop. It runs in the calling process, or in each worker of Ray Train."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import torch

from vog import files
from vog.data.plan import BatchPlan
from vog.data.store import Store
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.predict import Evaluation
from vog.run import BEST, LAST, Run
from vog.run_format import figures_of
from vog.training import checkpoint, feed
from vog.training.fit import solve_fixed_weights
from vog.training.journal import Journal, SilentJournal
from vog.training.step import Stepper, learning_rate
from vog.workers import WorkerGroup


def _merit(result: dict[str, Any]) -> tuple[float, float]:
    return result["paper"]["acc"], result["top1"]


class Trainer:
    def __init__(
        self,
        run: Run,
        store: Store,
        device: Device | None = None,
        peers: WorkerGroup | None = None,
        source: feed.Source = feed.sample_here,
    ) -> None:
        self.run, self.config = run, run.config
        self.device, self.peers = device or Device(run.config.train.precision), peers or WorkerGroup()
        self.model = checkpoint.initial_model(run)
        if self.peers.leads and not files.exists(run.file(LAST)):  # the first worker hands them to the others
            solve_fixed_weights(self.model, run, store)
        self.model.to(self.device.where)
        self.stepper = Stepper(self.model, self.config.train, self.device, self.peers)
        self.progress = checkpoint.restore(run, self.model, self.stepper.optimizer)
        self.plan = BatchPlan(self.config, store, self.peers.rank, self.peers.size)
        self.validation = Evaluation(run, store, "val" if len(store.rows("val")) else "train")
        collate = run.collator(store, static=self.stepper.uses_graphs)
        self.batches = feed.batches(self.plan, source(self.plan, self.progress.step), collate, self.device)
        self.saved = time.monotonic()
        self._start_window()

    def fit(self, until: int | None = None, stop: Callable[[], bool] = lambda: False) -> dict[str, Any]:
        """Train to the end, or to epoch `until`, and return the best validation.

        When `stop()` is true, save and raise KeyboardInterrupt.
        """
        settings, progress, plan = self.config.train, self.progress, self.plan
        journal = Journal(self.run, progress.step, plan.steps) if self.peers.leads else SilentJournal()
        with closing(journal), closing(self.batches):  # type: ignore[type-var]
            self._take_up(journal)
            self._start_window()
            while progress.step < min(until or settings.epochs, settings.epochs) * plan.epoch_steps:
                self.step()
                journal.stepped()
                epoch = math.ceil(progress.step / plan.epoch_steps)
                ends_epoch = progress.step == epoch * plan.epoch_steps
                overdue = time.monotonic() - self.saved > settings.checkpoint_seconds and self.peers.leads
                stops, saves = self.peers.agree([stop(), overdue])
                saves += ends_epoch + stops + (progress.step % (settings.checkpoint_steps or math.inf) == 0)

                if saves or progress.step % settings.log_steps == 0:
                    journal.training(progress.step, epoch, **self.close_window())
                if ends_epoch:
                    result = self.validate(epoch)
                    progress.validations.append(figures_of(result))
                    journal.validation(progress.step, epoch, result)
                if saves:
                    self.stepper.gather_state()
                if saves and self.peers.leads:
                    self.save(journal)
                if stops and progress.step < plan.steps:
                    raise KeyboardInterrupt
                if saves:
                    self._start_window()
        assert progress.best is not None
        self.run.validations = list(progress.validations)
        return progress.best | self.validation.circumstances()

    def _take_up(self, journal: Journal) -> None:
        """Say where the run goes on from, and mend what a kill or a deletion has left."""
        progress, plan = self.progress, self.plan
        done, within = divmod(progress.step, plan.epoch_steps)
        lost = checkpoint.reconcile(self.run, progress, done)
        self.peers.total([0])  # all have looked at the files before the first worker changes them
        if progress.step == plan.steps:
            journal.say(f"{self.run.url} has finished its {done} epochs already.")
        elif progress.step:
            journal.say(
                f"Resuming {self.run.url} from step {progress.step} of {plan.steps}, in epoch {done + 1}."
            )
        if lost and (lost["epoch"], 0) == (done, within):
            journal.say(f"{BEST} was missing, and is made again from {LAST}, which has the same weights.")
        elif lost:
            journal.say(
                f"{BEST} is missing, so the weights of epoch {lost['epoch']} are lost. Their Acc was "
                f"{lost['paper']['acc']:.1f}. The best is now chosen from epoch {done + bool(within)} on. "
                "To get them back, train again into a new folder."
            )
        if progress.best is None and done and not within:
            self.validate(done)
        if self.peers.leads and (lost or not progress.step):
            self.save(journal)  # from now on a run always has a state to resume from
        elif self.peers.leads:
            self._describe()

    def step(self) -> None:
        asked = time.perf_counter()
        parts = [next(self.batches) for _ in range(self.config.train.accumulate)]
        if self.device.is_idle():
            self.waited += time.perf_counter() - asked
        self.lr = learning_rate(self.config.train, self.progress.step, self.plan.steps)
        seed = hash((self.config.seed, self.progress.step, self.peers.rank)) % 2**63
        self.losses.append(self.stepper(parts, self.lr, seed))
        self.progress.step += 1

    def _start_window(self) -> None:
        self.losses: list[torch.Tensor] = []
        self.started, self.waited = time.perf_counter(), 0.0

    def close_window(self) -> dict[str, float]:
        """The figures of the steps since the last call. Only here does the host wait for the device."""
        (loss,) = self.peers.total([torch.stack(self.losses).mean().item()])
        self._check_finite(loss)
        seconds = time.perf_counter() - self.started
        figures = {
            "loss": loss,
            "lr": self.lr,
            "queries_per_second": len(self.losses) * self.config.train.batch / seconds,
            "data_wait": self.waited / seconds,
        }
        self._start_window()
        return figures

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise UserError(
                f"Training diverged by step {self.progress.step}: the loss or a weight is not finite. "
                f"{self.run.file(LAST)} is the last good state. Train a new run with a lower train.lr."
            )

    def validate(self, epoch: int) -> dict[str, Any]:
        picks = self.validation.predict(self.model.eval(), self.device, self.peers)
        self.model.train()
        thresholds = self.validation.calibrate(picks) if self.config.train.calibrate else {}
        result = self.validation.figures(picks) | {"epoch": epoch}
        is_held_out = self.validation.split != "train"  # if not, it cannot choose, and the last epoch stays
        if self.progress.best is None or not is_held_out or _merit(result) >= _merit(self.progress.best):
            self.progress.best = result
            if self.peers.leads:
                self.run.write_checkpoint(BEST, self.model.state_dict(), result | {"thresholds": thresholds})
        return result

    def save(self, journal: Journal) -> None:
        self._check_finite(float(sum(weight.sum() for weight in self.model.state_dict().values())))
        journal.flush()
        checkpoint.save(self.run, self.model, self.stepper.optimizer, self.progress)
        self._describe()
        self.saved = time.monotonic()

    def _describe(self) -> None:
        """After the checkpoints, so that the description never claims more than they hold."""
        if self.run.validations != self.progress.validations:
            self.run.validations = list(self.progress.validations)
            self.run.save()
