"""Run a model over fixed groups, and score its picks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vog import files
from vog.config import STRATEGIES
from vog.data.batch import Batch
from vog.data.gather import gather, proposal_count
from vog.data.groups import evaluation_groups
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.strategies import is_joined
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.metrics import best_threshold, default_threshold, score
from vog.evaluation.picks import Picks, pick
from vog.evaluation.statistics import Tally, summary, tallies
from vog.run import BEST, Run
from vog.workers import WorkerGroup

BATCH_PROPOSALS = {"cpu": 1 << 12, "cuda": 1 << 15}


def threshold_of(run: Run, strategy: str, proposals: int) -> tuple[float, str | None]:
    """The run's own, or its calibrated one, or the paper's. Also the strategy of any calibration."""
    config = run.config
    if config.eval.threshold is not None:
        return config.eval.threshold, None
    if config.train.calibrate and is_joined(strategy) and files.exists(run.file(BEST)):
        validation = run.read_checkpoint(BEST)[1]
        if is_joined(validation["strategy"]):
            by_rule = validation.get("thresholds", {})  # a run of 0.1.0 has one for both rules
            return by_rule.get(strategy, validation["threshold"]), validation["strategy"]
    return default_threshold(strategy, proposal_count(run.layout, config.data.proposals), proposals), None


def require_held_out(run: Run, store: Store, split: str, queries: np.ndarray) -> list[str]:
    """Refuse to score as held out what the run trained on. Returns what else a reader has to know."""
    if split == "train":
        return ["These are training clips, so the figures say little about any others."]
    if (trained := run.seen_clips("train", store, queries)) is None:
        return ["The run is of format 1 and its store is gone, so it may have trained on these clips."]
    if trained:
        who = f"{run.url}, or a run that it started from," if run.init_from else run.url
        raise UserError(
            f"{who} was trained on the pictures of {len(trained)} of the {split} clips of {store.url}, such "
            f"as {trained[0]!r}, so they are not held out. Move them to train, or use another run."
        )
    if split == "test" and (validated := run.seen_clips("val", store, queries)):
        return [f"{len(validated)} of these clips were validation clips, by which its checkpoint was chosen."]
    return []


@dataclass
class Evaluation:
    """One way to evaluate a run on a store: the run's `eval` settings, with their gaps filled."""

    run: Run
    store: Store
    split: str = "val"
    groups_file: str | None = None
    target_first: bool = False

    def __post_init__(self) -> None:
        run, store, config = self.run, self.store, self.run.config
        run.check_features(store)
        self.strategy = config.eval.strategy or config.data.strategy
        self.proposals = config.eval.proposals or config.data.proposals
        count = proposal_count(store.layout, self.proposals)
        self.threshold, self.calibrated_on = threshold_of(run, self.strategy, count)
        clips = 1 if self.strategy == "svsq" else config.eval.clips
        self.groups = evaluation_groups(
            store, self.split, clips, config.eval.sampling, self.target_first, self.groups_file
        )
        self.remarks = require_held_out(run, store, self.split, self.groups.queries)
        if len(self.groups) < (queries := len(store.rows(self.split))):
            self.remarks.append(f"The groups file covers {len(self.groups)} of the {queries} queries.")

    @torch.no_grad()
    def predict(self, model: torch.nn.Module, device: Device, peers: WorkerGroup | None = None) -> Picks:
        """Workers share out whole batches, so their number changes nothing."""
        store, config, peers = self.store, self.run.config, peers or WorkerGroup()
        collate, conventions = self.run.collator(store, self.strategy), self.run.conventions
        per_group = (
            self.groups.clips.shape[1] * store.layout.frames * proposal_count(store.layout, self.proposals)
        )
        size = config.eval.batch or max(1, BATCH_PROPOSALS[device.where.type] // per_group)
        starts = np.array_split(np.arange(0, len(self.groups), size), peers.size)[peers.rank]

        def load(start: int) -> tuple[Groups, dict[str, np.ndarray], np.ndarray, Batch]:
            groups = self.groups[start : start + size]
            visual = gather(store, conventions.shown_clips(groups.clips), self.proposals, device.empty)
            batch = collate(groups, visual)
            return groups, visual, batch.scored.numpy(), device.send(batch)

        parts = []
        for groups, visual, (query, slot), batch in device.read_ahead(load, starts):
            with device.autocast():
                logits = model(batch)
            roles, verbs = (None if x is None else x.float().sigmoid().cpu().numpy() for x in logits)
            valid = visual["valid"] | (not conventions.masks_padding)
            assert roles is not None
            parts.append(pick(store, groups, visual["boxes"], valid, roles[: len(query)], query, slot, verbs))
        return Picks.concatenate([part for share in peers.collect(parts) for part in share])

    def calibrate(self, picks: Picks) -> dict[str, float]:
        """The best threshold by each joined strategy's rule of false alarms. This one's is taken up.

        SVSQ and SEP need no threshold, and one that the user set stays.
        """
        if not is_joined(self.strategy) or self.run.config.eval.threshold is not None:
            return {}
        best = {name: best_threshold(self.store, picks, name) for name in filter(is_joined, STRATEGIES)}
        self.threshold, self.calibrated_on = best[self.strategy], self.strategy
        return best

    def tallies(self, picks: Picks) -> dict[str, Tally]:
        return tallies(self.store, picks, self.strategy, self.threshold)

    def figures(self, picks: Picks) -> dict[str, Any]:
        return score(self.store, picks, self.strategy, self.threshold) | {
            "intervals": {name: summary(tally)["interval"] for name, tally in self.tallies(picks).items()},
            "split": self.split,
            "strategy": self.strategy,
            "clips": self.groups.clips.shape[1],
            "threshold": self.threshold,
            "calibrated_on": self.calibrated_on,
            "skipped": self.store.notes.get("skipped", {}),
        }

    def circumstances(self) -> dict[str, Any]:
        """What must be shown wherever the figures are: see `wording.py`."""
        sizes, counts = np.unique((self.groups.clips >= 0).sum(1), return_counts=True)
        return {
            "group_sizes": dict(zip(map(str, sizes), counts.tolist(), strict=True)),
            "groups_file": self.groups_file,
            "epochs_done": self.run.epochs_done,
            "remarks": [*filter(None, [self.run.unfinished]), *self.remarks],
        }

    def score(self, picks: Picks) -> dict[str, Any]:
        return self.figures(picks) | self.circumstances()
