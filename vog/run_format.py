"""How a run's description and records are written, and what those of an older vog mean."""

import json
from typing import Any

from vog import documents, files
from vog.formats import Damaged, Format, checksum

# The value that a setting had before runs recorded it. These never change, whatever becomes of the defaults.
# A new setting gets a line here, with the value under which vog behaves as it did without it.
_TRANSFORMER = {"layers": 1, "heads": 3, "head_width": None, "relative_position": True, "dropout": 0.2}
UNRECORDED: dict[str, Any] = {
    "seed": 0,
    "released": False,
    "data": {"strategy": "spat", "clips": 4, "sampling": "cs+rnd", "proposals": "all", "gather": "auto"},
    "model": {
        "kind": "paper",
        "relations": {"width": 64, "layers": 2, "heads": 4, "across": True, "candidates": 12, "dropout": 0.1},
        "word_width": 512,
        "lstm_width": 1024,
        "lstm_layers": 2,
        "lstm_dropout": 0.1,
        "role_width": 256,
        "proposal_width": 256,
        "segment_width": 256,
        "classifier_width": 256,
        "quick_start": False,
        "role_names": False,
        "rotary": False,
        "prior": False,
        "bank": 0,
        "objects": _TRANSFORMER,
        "multimodal": _TRANSFORMER,
    },
    "train": {
        "epochs": 10,
        "batch": 4,
        "accumulate": 1,
        "lr": 1e-4,
        "betas": [0.9, 0.99],
        "weight_decay": 0.0,
        "warmup_steps": 0,
        "schedule": "constant",
        "ranking": 0.0,
        "calibrate": False,
        "precision": "auto",
        "cuda_graphs": True,
        "worker_graphs": False,
        "log_steps": 50,
        "trackers": [],
        "checkpoint_steps": None,
        "checkpoint_seconds": 600.0,
    },
    "eval": {
        "strategy": None,
        "clips": 4,
        "sampling": "cs",
        "proposals": None,
        "threshold": None,
        "batch": None,
    },
    "custom": {"model": {}, "loss": {}},
}

METRICS = "metrics.jsonl"
_FORMAT_1_RECORD = {"step", "epoch", "val", "loss", "lr", "queries_per_second", "data_wait"}


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It recorded neither the pictures that a run saw, nor how far it got."""
    return fields | {"validations": None, "pictures": None}


FORMAT = Format("vog-run", upgrades=[_from_format_1], checksum_since=2)


def figures_of(result: dict[str, Any]) -> dict[str, Any]:
    """What a run's description keeps of an epoch's validation."""
    return {key: result[key] for key in ("paper", "released", "top1")}


def record_line(record: dict[str, Any]) -> str:
    return json.dumps(record | {"checksum": checksum(record)[:8]}) + "\n"


def read_records(run: files.Location) -> list[dict[str, Any]]:
    """The lines of a run's metrics.jsonl."""
    url, records = files.join(run, METRICS), []
    for number, record in documents.read_jsonl(url) if files.exists(url) else ():
        if not {"step", "epoch"} <= record.keys() <= _FORMAT_1_RECORD and (
            record.pop("checksum", None) != checksum(record)[:8]
        ):
            raise Damaged(
                f"{url}, line {number} is damaged: its checksum is wrong. Restore the file from a copy, "
                "or delete that line."
            )
        records.append(record)
    return records
