"""What a run tells about itself: a progress bar, metrics.jsonl, TensorBoard events and any trackers."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter
from tqdm import tqdm

from vog import documents, files
from vog.run import Run
from vog.training.trackers import open_trackers

METRICS, EVENTS = "metrics.jsonl", "tensorboard"
FLUSH_SECONDS = 30


def read_records(run: str) -> list[dict[str, Any]]:
    url = files.join(run, METRICS)
    return [record for _, record in documents.read_jsonl(url)] if files.exists(url) else []


class Journal:
    def __init__(self, run: Run, step: int, steps: int) -> None:
        self.run, self.batch = run, run.config.train.batch
        # A resumed run does again what followed its checkpoint, so those records go.
        self.lines = [json.dumps(record) for record in read_records(run.url) if record["step"] <= step]
        self.trackers = open_trackers(run)
        events = files.subfolder(run.url, EVENTS)
        self.spool = None if files.is_local(run.url) else tempfile.TemporaryDirectory()
        self.events = SummaryWriter(self.spool.name if self.spool else events, purge_step=step + 1)
        self.flushed = time.monotonic()
        self.bar = tqdm(
            initial=step * self.batch,
            total=steps * self.batch,
            unit=" queries",
            mininterval=0.2 if sys.stderr.isatty() else 10,
        )

    def stepped(self) -> None:
        self.bar.update(self.batch)

    def training(self, step: int, epoch: int, **values: float) -> None:
        self.bar.set_postfix_str(f"epoch {epoch}, loss {values['loss']:.4g}", refresh=False)
        self._add({"step": step, "epoch": epoch, **values}, {f"train/{k}": v for k, v in values.items()})

    def validation(self, step: int, epoch: int, result: dict[str, Any]) -> None:
        figures = ", ".join(f"{name} {value:.1f}" for name, value in result["paper"].items())
        self.bar.write(f"epoch {epoch}: {figures}, top1 {result['top1']:.1f}", sys.stderr)
        scalars = {f"{row}/{k}": v for row in ("paper", "released") for k, v in result[row].items()}
        self._add({"step": step, "epoch": epoch, "val": result}, scalars | {"paper/top1": result["top1"]})

    def _add(self, record: dict[str, Any], scalars: dict[str, float]) -> None:
        self.lines.append(json.dumps(record))
        for name, value in scalars.items():
            self.events.add_scalar(name, value, record["step"])
        for tracker in self.trackers:
            tracker.log(scalars, record["step"])
        if time.monotonic() - self.flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        files.write(self.run.file(METRICS), "".join(line + "\n" for line in self.lines).encode())
        self.events.flush()
        for path in Path(self.spool.name).iterdir() if self.spool else ():
            files.write(files.join(self.run.url, EVENTS, path.name), path.read_bytes())
        self.flushed = time.monotonic()

    def close(self) -> None:
        self.bar.close()
        self.events.close()
        self.flush()
        for tracker in self.trackers:
            tracker.close()


class SilentJournal(Journal):
    """For every worker but the first."""

    def __init__(self) -> None: ...

    def stepped(self) -> None: ...

    def training(self, step: int, epoch: int, **values: float) -> None: ...

    def validation(self, step: int, epoch: int, result: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
