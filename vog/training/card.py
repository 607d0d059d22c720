"""A finished run's model card, which makes its folder ready for `hf upload`."""

from typing import Any

import yaml

from vog import files
from vog.evaluation.wording import TITLES
from vog.run import BEST, LAST, Run

CARD = "README.md"


def write_card(run: Run, result: dict[str, Any]) -> None:
    """`result` is the best checkpoint's validation. A card that is there stays, since users add to it."""
    if not run.unfinished and not files.exists(run.file(CARD)):
        files.write(run.file(CARD), _card(run, result).encode())


def _card(run: Run, result: dict[str, Any]) -> str:
    extractor, config = run.layout.extractor, run.config
    front = {"library_name": "vog", "tags": ["video-object-grounding", "vognet"]}
    used = ["    vog eval hf://OWNER/NAME --data STORE --split test"]
    features = f"`{extractor.get('name')}`"
    if "detector" in extractor:
        used.insert(0, '    vog ground VIDEO "SENTENCE" --model hf://OWNER/NAME --out DIR')
        features = f"the detector `{extractor['detector']}` and the encoder `{extractor['encoder']}`"
    figures = {title: result["paper"][key] for key, title in TITLES.items()}
    table = [figures, dict.fromkeys(figures, "---:").values(), (f"{x:.1f}" for x in figures.values())]
    paragraphs = [
        f"---\n{yaml.safe_dump(front)}---",
        "# A model for video object grounding",
        "It finds a box for each semantic role of a sentence, in each frame of a video. It was trained with "
        "`vog`, which follows Sadhu, Chen and Nevatia, *Video Object Grounding using Semantic Roles in "
        f"Language Description* (CVPR 2020). `{BEST}` holds the weights and `run.json` every setting. "
        f"`{LAST}` is needed only to resume training.",
        "## Use",
        "With this repository's name in place of OWNER/NAME:",
        "\n".join(used),
        "## Training",
        f"It trained for {config.train.epochs} epochs with seed {config.seed}, on the store with the id "
        f"`{run.store_id}`. It reads only features from {features}.",
        "## Validation",
        f"In percent, as the paper's text defines them, on {result['queries']:,} queries under "
        f"{result['strategy'].upper()}, in groups of up to {result['clips']} clips. These queries "
        f"{'were trained on' if result['split'] == 'train' else 'chose the checkpoint'}, so expect less on a "
        "test set or on other kinds of video.",
        "\n".join(f"| {' | '.join(row)} |" for row in table),
    ]
    return "\n\n".join(paragraphs) + "\n"
