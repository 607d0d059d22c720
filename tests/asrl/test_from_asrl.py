"""Each test spoils a copy of the made-up release, and imports it over a copy of the unspoilt store."""

import csv
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from factories import checked_id
from faults import assert_survives

from vog.asrl import convert
from vog.asrl.checkpoint import import_checkpoint
from vog.asrl.features import SEGMENT_FOLDER, SETTINGS, feature_files
from vog.asrl.release import CAPTIONS, CLIP_LISTS, DICTIONARY, ENTITIES, QUERY_LISTS, read_annotations
from vog.cli import main
from vog.data.gather import gather
from vog.data.store import Store
from vog.errors import UserError
from vog.training.api import evaluate

CLIP, VIDEO = "v_1fszOPqvFTy_segment_00", "v_1fszOPqvFTy"  # of the first validation query
GT5 = SETTINGS["gt5"]
PROPOSALS, APPEARANCE, MOTION = feature_files(CLIP, VIDEO, GT5)


@pytest.fixture
def release(pristine_release, asrl_store, tmp_path):
    shutil.copytree(asrl_store.url, tmp_path / "store", ignore=shutil.ignore_patterns("manifest.json"))
    return shutil.copytree(pristine_release, tmp_path / "release")


def imported(release, **options):
    return convert.from_asrl(str(release), str(release.with_name("store")), **options)


def features_of(store, clip=CLIP):
    return {
        key: array[0, 0] for key, array in gather(store, np.array([[store.clip_ids.index(clip)]])).items()
    }


@contextmanager
def editing(path):
    if path.suffix == ".json":
        yield (document := json.loads(path.read_text()))
        path.write_text(json.dumps(document))
    else:
        yield (rows := list(csv.DictReader(path.read_text().splitlines())))
        with path.open("w") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def test_groups_and_splits_are_the_releases(pristine_release, asrl_store):
    rows = list(csv.DictReader((pristine_release / QUERY_LISTS["val"]).read_text().splitlines()))
    for row, query in zip(rows, asrl_store.queries.to_pylist()[-len(rows) :], strict=True):
        assert (query["clip"], query["split"]) == (row["vid_seg"], row["vt_split"])
        for ours, theirs in ("contrastive", "DS4_Inds"), ("random", "RandDS4_Inds"):
            assert query[ours] == [rows[int(n)]["vid_seg"] for n in re.findall(r"\[(\d+)", row[theirs])]
    # The stretched frame, and roles past the authors' cut at 20 words.
    assert (asrl_store.clip_sizes == [720, 405]).all()
    assert np.diff(asrl_store.roles.word_offsets[asrl_store.roles.offsets]).max() > 20


def test_all_gaps_are_listed_first_and_skipped_only_on_request(release, keys, tmp_path, capfd):
    gone = [release / PROPOSALS, release / "anet/fc6_feat_5rois/v_KDLaQdVizcx_segment_01.npy"]
    for path in gone:
        path.unlink()
    with pytest.raises(UserError, match="--skip-missing") as error:
        convert.from_asrl(str(release), str(tmp_path / "new"))
    assert all(path.name in str(error.value) for path in gone)
    assert not (tmp_path / "new").exists()

    main(
        [
            "data",
            "from-asrl",
            str(release),
            str(tmp_path / "store"),
            "--proposals=gt5",
            "--skip-missing",
            "--json",
        ]
    )
    skipped = json.loads(capfd.readouterr().out)["skipped"]
    assert skipped == {"clips without features": 2, "queries of those clips": 4}
    run = import_checkpoint(keys / "end_to_end/spat_vog.pth", tmp_path / "run", tmp_path / "store")
    result = evaluate(run.url, str(tmp_path / "store"))
    assert (result["skipped"], result["queries"]) == (skipped, 44 - 4)


def test_absent_empty_and_cut_files_are_all_named_before_work_starts(release, tmp_path):
    (release / PROPOSALS).unlink()
    (release / APPEARANCE).write_bytes(b"")
    (release / MOTION).write_bytes((release / MOTION).read_bytes()[:-1])
    for skip_missing in False, True:
        with pytest.raises(UserError) as error:
            convert.from_asrl(release, tmp_path / "new", skip_missing=skip_missing)
        assert all(name in str(error.value) for name in (PROPOSALS, APPEARANCE, MOTION))
    assert not (tmp_path / "new").exists()


def test_stored_clips_are_dropped_only_on_request(release, asrl_store):
    imported(release)
    (release / PROPOSALS).unlink()
    with pytest.raises(UserError, match=f"{CLIP}.*--replace"):
        imported(release, skip_missing=True)
    assert len(imported(release, skip_missing=True, replace=True).clips) == len(asrl_store.clips) - 1


def test_a_kill_or_a_full_disk_leaves_the_old_store_or_the_new(release, tmp_path, monkeypatch):
    def copy_here(writer, box_url, sources, keys):  # a worker's writes would not be hit
        convert._copy(writer, box_url, sources, [keys[source.clip] for source in sources])

    imported(release)
    monkeypatch.setattr(convert, "_copy_all", copy_here)
    np.save(release / PROPOSALS, np.load(release / PROPOSALS) + 1)
    with editing(release / QUERY_LISTS["val"]) as rows:
        rows[0]["sent"] = "Corrected"
    found = read_annotations(str(release))
    assert_survives(lambda: imported(release, annotate=lambda _: found), tmp_path / "store", checked_id)


def test_absent_annotation_files_are_listed_together(release):
    for name in CAPTIONS, GT5.box_file:
        (release / name).unlink()
    with pytest.raises(UserError, match=f"{CAPTIONS}, {GT5.box_file}"):
        imported(release)


def test_too_little_space_is_refused_before_the_copy(release, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match="GB free"):
        convert.from_asrl(str(release), str(tmp_path / "new"))
    assert not (tmp_path / "new/shards").exists()


SPOILS = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "html": lambda data: b"<!DOCTYPE html>\n<html><body>Quota exceeded, try later</body></html>\n",
}


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize(
    "name", [PROPOSALS, MOTION, GT5.box_file, ENTITIES, DICTIONARY, CLIP_LISTS[1], QUERY_LISTS["trn"]]
)
def test_a_damaged_file_is_named(release, name, spoil):
    (release / name).write_bytes(SPOILS[spoil]((release / name).read_bytes()))
    with pytest.raises(UserError, match=re.escape(name)):
        imported(release)
    with pytest.raises(UserError, match="not a finished store"):
        Store(str(release.with_name("store")))


def test_an_interrupted_import_resumes_to_the_same_store(release, asrl_store, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(convert, "SHARD_BYTES", 100_000)
    out = tmp_path / "new"
    convert.from_asrl(str(release), str(out))
    (out / "manifest.json").unlink()
    first, second, *_ = sorted(out.glob("shards/*.json"))
    lost = sum(len(json.loads(index.read_text())["clips"]) for index in (first, second))
    first.unlink()
    second.with_suffix(".arrow").write_bytes(b"cut")

    store = convert.from_asrl(str(release), str(out))
    assert f"{lost} of {len(store.clip_ids)} clips to copy" in capfd.readouterr().err
    assert store.id == asrl_store.id


def test_a_replaced_file_is_all_that_is_read_again(release, capfd):
    np.save(release / PROPOSALS, np.ones((10, 5, 16), np.float32))
    assert (features_of(imported(release))["features"] == 1).all()
    assert re.search(r"^1 of \d+ clips to copy", capfd.readouterr().err, re.M)


@pytest.mark.parametrize(
    "array",
    [np.ones((9, 5, 16)), np.ones((10, 5, 15)), np.full((10, 5, 16), np.nan), np.full((10, 5, 16), 1e6)],
    ids=["count", "width", "nan", "overflow"],
)
def test_features_that_do_not_fit_are_named(release, array):
    np.save(release / PROPOSALS, array)
    with pytest.raises(UserError, match=PROPOSALS):
        imported(release)


def test_nothing_in_a_file_is_run(release, tmp_path):
    np.save(release / PROPOSALS, np.array([[[Path("a pickled object")]]]))
    with pytest.raises(UserError, match=f"{PROPOSALS} is damaged.*pickle"):
        imported(release)
    with editing(release / QUERY_LISTS["val"]) as rows:
        rows[2]["words"] = f"open({str(tmp_path / 'made')!r}, 'w')"
    with pytest.raises(UserError, match=r"val_asrl_annots\.csv, line 4"):
        imported(release)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("frames", [7, 0])
def test_p100_clips_with_few_proposals_are_padded(release, asrl_store, keys, tmp_path, frames):
    p100, row = SETTINGS["p100"], read_annotations(str(release)).box_rows[CLIP]
    (release / p100.folder).mkdir()
    for path in (release / GT5.folder).iterdir():
        np.save(
            release / p100.folder / path.name,
            np.load(path).repeat(20, 1)[: frames if path.stem == CLIP else 10],
        )
    with h5py.File(release / GT5.box_file) as old, h5py.File(release / p100.box_file, "w") as new:
        new["dets_labels"], new["dets_num"] = old["dets_labels"][:].repeat(20, 1), old["dets_num"][:] * 20
        new["dets_num"][row] = frames * 100
    store = convert.from_asrl(str(release), str(tmp_path / "p100"), "p100")

    ours, gt5 = features_of(store), features_of(asrl_store)
    assert ours["valid"].sum(1).tolist() == [100] * frames + [0] * (10 - frames)
    for key in "features", "boxes":
        np.testing.assert_array_equal(ours[key][:frames, ::20], gt5[key][:frames])
    run = import_checkpoint(keys / "end_to_end/svsq_vog.pth", tmp_path / "run", store.url)
    assert np.isfinite(evaluate(run.url, store.url)["top1"])


def test_gt5_padding_is_not_stored_as_proposals(asrl_store):
    visual = gather(asrl_store, np.arange(len(asrl_store.clip_ids))[None])
    assert not visual["valid"].all()
    np.testing.assert_array_equal(visual["valid"], visual["boxes"].any(-1))


def test_rows_are_matched_by_index_in_any_order(release, asrl_store):
    for name in CLIP_LISTS:
        with editing(release / name) as rows:
            rows.reverse()
    assert imported(release).id == asrl_store.id


def test_a_proposal_file_of_another_length_is_refused(release):
    with editing(release / DICTIONARY) as dictionary:
        dictionary["videos"].append({})
    with pytest.raises(UserError, match="matched by position"):
        imported(release)


@pytest.mark.parametrize(
    ("span", "rows", "expected", "noted"),
    [
        ([0, 10], 20, range(0, 20, 2), None),
        ([9.1, 10], 17, [16] * 10, None),
        ([0, 10], 4, [0, 2] + [3] * 8, "longer than their features"),
        ([10, 0], 20, range(0, 20, 2), "reversed"),
        ([0, 10.5], 20, range(0, 20, 2), "outside their video"),
        ([3, 3], 20, [5] * 10, "no length"),
    ],
)
def test_segment_rows_are_looked_up_by_time(release, span, rows, expected, noted):
    with editing(release / CAPTIONS) as captions:
        captions[VIDEO] |= {"duration": 10, "timestamps": [span, [0, 1], [0, 1], [0, 1]]}
    np.save(release / APPEARANCE, np.arange(rows, dtype=np.float32)[:, None].repeat(8, 1))
    store = imported(release)
    assert features_of(store)["segments"][:, 0].tolist() == list(expected)
    assert [(noted in note, count) for note, count in store.notes["adjusted"].items()] == [(True, 1)] * bool(
        noted
    )


@pytest.mark.parametrize("stem", ["v_x1", "-abc", "_abc"])
def test_only_the_prefix_of_an_id_is_removed(release, asrl_store, stem):
    for name in [CAPTIONS, ENTITIES, *CLIP_LISTS, *QUERY_LISTS.values()]:
        (release / name).write_text((release / name).read_text().replace(VIDEO, f"v_{stem}"))
    for folder in GT5.folder, SEGMENT_FOLDER:
        for path in list((release / folder).glob(f"*{VIDEO[2:]}*")):
            path.rename(path.with_name(path.name.replace(VIDEO[2:], stem)))
    renamed = features_of(imported(release), f"v_{stem}_segment_00")
    np.testing.assert_array_equal(renamed["segments"], features_of(asrl_store)["segments"])


def test_an_empty_token_and_odd_spaces_shift_no_role(release):
    with editing(release / QUERY_LISTS["val"]) as rows:
        rows[0] |= {
            "sent": "  Boys  hold a rope",
            "words": "['', 'Boys', '', 'hold', 'a', 'rope']",
            "req_pat_ix": "[['ARG0', [0, 1]], ['V', [3]], ['ARG1', [4, 5]]]",
        }
    store = imported(release)
    query = store.query(store.rows("val")[0])
    assert [role.words for role in query.roles] == [["", "Boys"], ["hold"], ["a", "rope"]]
    assert [role.lemmas for role in query.roles] == [["boy"], ["hold"], ["rope"]]
