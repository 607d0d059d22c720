"""What a stranger made runs no code and writes nothing elsewhere, and what is not ours stays."""

import shutil

import pytest
from factories import random_store
from modelling import tiny

from vog.data.store import FORMAT, Store
from vog.errors import UserError
from vog.perception.settings import describe
from vog.training.api import train

UNFINISHED = f".{'0' * 32}.partial"


@pytest.fixture
def store(tmp_path):
    return random_store(tmp_path / "store", 10)


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("\n")
    yield tmp_path / "mine"
    assert [(path.name, path.read_text()) for path in (tmp_path / "mine").iterdir()] == [("notes", "\n")]


def test_links_in_a_run_are_replaced_or_refused_and_never_followed(tmp_path, store, mine):
    run = tmp_path / "run"
    train(tiny(), store.url, str(run), until=1)
    (run / "metrics.jsonl").unlink()
    (run / "metrics.jsonl").symlink_to(mine / "notes")
    (run / UNFINISHED).symlink_to(mine)
    (run / "notes.partial").touch()
    train(tiny(), store.url, str(run))
    assert [path.name for path in run.glob("*.partial")] == ["notes.partial"]

    shutil.rmtree(run / "tensorboard")
    (run / "tensorboard").symlink_to(mine)
    with pytest.raises(UserError, match="tensorboard is a link"):
        train(tiny(), store.url, str(run))


def test_shards_are_not_written_through_a_link(tmp_path, store, mine):
    shutil.rmtree(tmp_path / "store/shards")
    (tmp_path / "store/shards").symlink_to(mine)
    with pytest.raises(UserError, match="shards is a link"):
        random_store(tmp_path / "store", 10)


def test_only_our_own_unfinished_file_leaves_a_folder_empty(tmp_path, store):
    for name in UNFINISHED, "notes.partial":
        (tmp_path / f"in{name}").mkdir()
        (tmp_path / f"in{name}" / name).touch()
    assert random_store(tmp_path / f"in{UNFINISHED}", 10).id == store.id
    with pytest.raises(UserError, match="holds files"):
        train(tiny(), store.url, str(tmp_path / "innotes.partial"))


def test_a_manifest_cannot_name_a_file_outside_its_store(tmp_path, store):
    store.files["../mine/notes"] = {"bytes": 0, "sha256": ""}
    FORMAT.write(tmp_path / "store/manifest.json", store.manifest)
    with pytest.raises(UserError, match="which no store has"):
        Store(store.url)


def test_a_model_folder_brings_no_code(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    (tmp_path / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="is a mine model"):
        describe(1, detector=str(tmp_path))
    assert not (tmp_path / "ran").exists()
