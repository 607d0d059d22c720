"""Score runs on J-HMDB's test groups, beside the zero-shot prior. See docs/plus.md.

python examples/jhmdb_results.py GROUPS.jsonl RUN [RUN ...]
"""

import sys

import numpy as np

from vog.device import Device
from vog.evaluation.metrics import per_query
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.training.api import open_evaluation, predict


def show(name: str, job: Evaluation, picks: Picks) -> None:
    sentences = np.array([sentence.lower() for sentence in job.store.queries["sentence"].to_pylist()])
    unseen = ~np.isin(sentences[picks.queries], sentences[job.store.rows("train")])
    (earned,), possible = per_query(job.store, picks, job.strategy, [0])["top1"]
    result = job.score(picks)
    print(
        f"{name}: top1 {result['top1']:.1f} of {len(picks)} queries, Acc {result['paper']['acc']:.1f}; "
        f"top1 {100 * earned[unseen].sum() / possible[unseen].sum():.1f} of {unseen.sum()} unseen sentences"
    )


if __name__ == "__main__":
    groups, *runs = sys.argv[1:]
    jobs = [open_evaluation(run, split="test", groups=groups) for run in runs]
    for job in jobs:
        show(job.run.name, job, predict(job))
    for job in [job for job in jobs if job.run.has_prior][
        :1
    ]:  # untrained, it is the prior with an empty bank
        show("zero-shot", job, job.predict(job.run.new_model().eval(), Device(where="cpu")))
