"""What a run tells about itself: a progress bar, metrics.jsonl, TensorBoard events and any trackers."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog  # type: ignore[attr-defined]
from tensorboardX.summary import scalar

from vog import files, progress
from vog.run import Run
from vog.run_format import METRICS, read_records, record_line
from vog.training.trackers import open_trackers

EVENTS = "tensorboard"
FLUSH_SECONDS = 30


class _Events:
    """Writes in the calling thread. SummaryWriter's own dies on a full disk, and its queue then blocks."""

    def __init__(self, run: Run, step: int) -> None:
        self.url = files.subfolder(run.url, EVENTS)
        self.spool = None if files.is_local(self.url) else tempfile.TemporaryDirectory()
        self.folder = Path(self.spool.name if self.spool else self.url)
        with files.explained(self.folder, "write"):
            self.folder.mkdir(exist_ok=True)
            self.writer = EventsWriter(str(self.folder / "events"), f".{step:09}")
        # TensorBoard then forgets what followed the checkpoint.
        self.waiting = [Event(step=step + 1, session_log=SessionLog(status=SessionLog.START))]

    def add(self, scalars: dict[str, float], step: int) -> None:
        now = time.time()
        self.waiting += [Event(wall_time=now, step=step, summary=scalar(*item)) for item in scalars.items()]

    def flush(self) -> None:
        events, self.waiting = self.waiting, []
        with files.explained(self.folder, "write"):
            for event in events:
                self.writer.write_event(event)
            self.writer.flush()
        for path in self.folder.iterdir() if self.spool else ():
            files.write(files.join(self.url, path.name), path.read_bytes())

    def close(self) -> None:
        with files.explained(self.folder, "write"):
            self.writer.close()


class Journal:
    def __init__(self, run: Run, step: int, steps: int) -> None:
        self.run, self.flushed = run, time.monotonic()
        # A resumed run does again what followed its checkpoint, so those records go.
        self.lines = [record_line(record) for record in read_records(run.url) if record["step"] <= step]
        with ExitStack() as stack:
            self.trackers = open_trackers(run)
            for tracker in self.trackers:
                stack.callback(tracker.close)
            self.events = _Events(run, step)
            stack.callback(self.events.close)
            stack.callback(self.flush)
            self.bar = stack.enter_context(
                progress.bar(desc="Training", unit="step", initial=step, total=steps)
            )
            self.opened = stack.pop_all()

    def say(self, text: str) -> None:
        self.bar.write(text, sys.stderr)

    def stepped(self) -> None:
        self.bar.update()

    def training(self, step: int, epoch: int, **values: float) -> None:
        self.bar.set_postfix_str(f"epoch {epoch}, loss {values['loss']:.4g}", refresh=False)
        self._add({"step": step, "epoch": epoch, **values}, {f"train/{k}": v for k, v in values.items()})

    def validation(self, step: int, epoch: int, result: dict[str, Any]) -> None:
        figures = ", ".join(f"{name} {value:.1f}" for name, value in result["paper"].items())
        self.say(f"epoch {epoch}: {figures}, top1 {result['top1']:.1f}")
        scalars = {f"{row}/{k}": v for row in ("paper", "released") for k, v in result[row].items()}
        self._add({"step": step, "epoch": epoch, "val": result}, scalars | {"paper/top1": result["top1"]})

    def _add(self, record: dict[str, Any], scalars: dict[str, float]) -> None:
        self.lines.append(record_line(record))
        self.events.add(scalars, record["step"])
        for tracker in self.trackers:
            tracker.log(scalars, record["step"])
        if time.monotonic() - self.flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        files.write(self.run.file(METRICS), "".join(self.lines).encode())
        self.events.flush()
        self.flushed = time.monotonic()

    def close(self) -> None:
        self.opened.close()


class SilentJournal(Journal):
    """For every worker but the first."""

    def __init__(self) -> None: ...

    def say(self, text: str) -> None: ...

    def stepped(self) -> None: ...

    def training(self, step: int, epoch: int, **values: float) -> None: ...

    def validation(self, step: int, epoch: int, result: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
