"""Tell Weights & Biases or MLflow a run's metrics. Each is set up by its own environment variables."""

import os
from dataclasses import asdict
from importlib.util import find_spec

from vog import documents, files
from vog.errors import UserError
from vog.recipes import dotted
from vog.run import Run

IDS = "trackers.json"  # so that a resumed run goes on in the same record


class WandB:
    def __init__(self, run: Run, known: str | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self.record = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "vog"),
            name=run.name,
            id=known,
            resume="allow",
            config=asdict(run.config),
            allow_val_change=True,
            reinit="create_new",
        )
        self.id: str = self.record.id

    def log(self, scalars: dict[str, float], step: int) -> None:
        self.record.log(scalars, step)

    def close(self) -> None:
        self.record.finish()


class MLflow:
    def __init__(self, run: Run, known: str | None) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read as it is imported
        import mlflow

        self.mlflow = mlflow
        self.id: str = mlflow.start_run(known, run_name=run.name).info.run_id
        if not known:
            mlflow.log_params(dotted(asdict(run.config)))

    def log(self, scalars: dict[str, float], step: int) -> None:
        self.mlflow.log_metrics(scalars, step, synchronous=False)

    def close(self) -> None:
        self.mlflow.flush_async_logging()
        self.mlflow.end_run()


_KINDS: dict[str, type[WandB] | type[MLflow]] = {"wandb": WandB, "mlflow": MLflow}


def require(names: list[str]) -> None:
    for name in names:
        if not find_spec(name):
            raise UserError(f"train.trackers needs {name}. Install vog with its extra [{name}].")


def open_trackers(run: Run) -> list[WandB | MLflow]:
    if not (names := run.config.train.trackers):
        return []
    ids = documents.read_json(run.file(IDS)) if files.exists(run.file(IDS)) else {}
    trackers = {}
    for name in dict.fromkeys(names):
        try:
            trackers[name] = _KINDS[name](run, ids.get(name))
        except Exception as error:
            raise UserError(
                f"{name} did not start: {error} Set it up, or drop it from train.trackers."
            ) from None
    documents.write_json(run.file(IDS), ids | {name: tracker.id for name, tracker in trackers.items()})
    return list(trackers.values())
