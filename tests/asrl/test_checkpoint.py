import json

import pytest
import torch
from factories import random_store

from vog.asrl.checkpoint import import_checkpoint
from vog.errors import UserError
from vog.run import BEST


@pytest.fixture
def saved(keys):
    return torch.load(keys / "end_to_end/spat_vog.pth", weights_only=True)


@pytest.fixture
def convert(asrl_store, tmp_path):
    def convert(saved, out="run"):
        torch.save(saved, tmp_path / "model.pth")
        return import_checkpoint(tmp_path / "model.pth", tmp_path / out, asrl_store.url)

    return convert


def test_ddp_prefix_and_old_layer_norm_names_change_nothing(saved, convert):
    plain = convert(saved, "plain")
    saved["model_state_dict"] = {
        "module." + key.replace("norm.weight", "norm.gamma").replace("norm.bias", "norm.beta"): tensor
        for key, tensor in saved["model_state_dict"].items()
    }
    found, expected = (run.read_checkpoint(BEST)[0] for run in (convert(saved), plain))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_tensors_saved_on_a_gpu_load_without_one(saved, asrl_store, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
    torch.save(saved, tmp_path / "gpu.pth", _use_new_zipfile_serialization=False)
    assert b"cuda:1" in (tmp_path / "gpu.pth").read_bytes()
    import_checkpoint(tmp_path / "gpu.pth", tmp_path / "run", asrl_store.url).load_model()


def test_settings_carry_over(saved, convert):
    settings = json.loads(saved["cfgtxt"])
    settings["mdl"]["obj_tx"]["to_use"] = False  # its weights are saved all the same
    settings["ds"] |= {"exp_setting": "p100", "trn_sample": "random", "trn_num_vid_sample": 3}
    run = convert(saved | {"cfgtxt": json.dumps(settings)})
    assert run.load_model().objects is None
    assert (run.layout.proposals, run.config.data.sampling, run.config.data.clips) == (100, "rnd", 3)


def test_a_model_that_we_do_not_have_is_refused(saved, convert):
    saved["cfgtxt"] = saved["cfgtxt"].replace('"cross_frm": false', '"cross_frm": true')
    with pytest.raises(UserError, match="cross_frm=True"):
        convert(saved)


@pytest.mark.parametrize(
    ("key", "tensor", "message"),
    [
        ("prop_encoder.0.weight", torch.zeros(16, 99), "widths 99 and 12.*widths 16 and 12"),
        ("lstm_encoder.embed_tokens.weight", torch.zeros(12, 10), "knows 10 words.* 58"),
        ("lin2.0.bias", torch.zeros(3), "shape"),
        ("lin2.0.bias", torch.full((256,), torch.nan), "not finite"),
        ("lin2.0.bias", None, "lin2.0.bias"),
    ],
)
def test_weights_that_do_not_fit_are_refused(saved, convert, tmp_path, key, tensor, message):
    weights = saved["model_state_dict"] | {key: tensor}
    saved["model_state_dict"] = {key: value for key, value in weights.items() if value is not None}
    with pytest.raises(UserError, match=message):
        convert(saved)
    assert not (tmp_path / "run").exists()


def test_a_pickle_cannot_run_code(saved, convert, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(UserError, match="only tensors"):
        convert(saved | {"best_met": MakesAFile()})
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("size", [0, 10, 50_000])
def test_a_cut_download_is_named(keys, asrl_store, tmp_path, size):
    (tmp_path / "cut.pth").write_bytes((keys / "end_to_end/spat_vog.pth").read_bytes()[:size])
    with pytest.raises(UserError, match=r"cut\.pth is damaged"):
        import_checkpoint(tmp_path / "cut.pth", tmp_path / "run", asrl_store.url)


def test_other_stores_and_used_folders_are_refused(saved, convert, tmp_path):
    assert convert(saved) == convert(saved)  # so that an import that was cut off can be run again
    saved["model_state_dict"]["prop_encoder.0.weight"] += 1
    with pytest.raises(UserError, match="not empty"):
        convert(saved)
    with pytest.raises(UserError, match="from-asrl"):
        import_checkpoint(tmp_path / "model.pth", tmp_path / "new", random_store(tmp_path / "other", 10).url)
