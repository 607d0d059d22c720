"""Which benchmark a folder holds."""

from collections.abc import Iterator

from vog.errors import UserError
from vog.video.datasets import flickr, hcstvg, vidstg
from vog.video.datasets.folder import Folder
from vog.video.labels.records import Record


def benchmark_records(url: str) -> Iterator[tuple[str, Record]]:
    """Of each split whose file is there, with the place that each record is from."""
    folder = Folder(url)
    for benchmark in vidstg, hcstvg, flickr:
        if splits := benchmark.splits(folder):
            return benchmark.read(folder, splits)
    raise UserError(
        f"{url} is a folder, but not of HC-STVG (test.json, val_v2.json), VidSTG (test_annotations.json), "
        "Flickr30k Entities (val.txt) or MOT (gt/gt.txt). Name a file of annotations."
    )
