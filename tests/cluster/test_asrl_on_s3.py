import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from vog import files

pytestmark = pytest.mark.cluster
KEYS = Path(__file__).parents[1] / "asrl/keys/end_to_end"


def vog(*words):
    done = subprocess.run([sys.executable, "-m", "vog", *words, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def test_a_release_and_a_checkpoint_on_s3_give_the_authors_accuracy(s3):
    with tarfile.open(KEYS / "release.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            files.write(f"s3://vog/{member.name}", archive.extractfile(member).read())
    files.write("s3://vog/spat.pth", (KEYS / "spat_vog.pth").read_bytes())

    vog("data", "from-asrl", "s3://vog/release", "s3://vog/store", "--proposals", "gt5")
    vog("import-checkpoint", "s3://vog/spat.pth", "s3://vog/run", "--data", "s3://vog/store")
    result = vog("eval", "s3://vog/run", "--data", "s3://vog/store", "--target-first")
    expected = json.loads((KEYS / "expected.json").read_text())["strategies"]["spat"]["target_first"]["val"]
    assert result["released"]["acc"] == pytest.approx(100 * expected["acc"])
