"""`vog import-checkpoint`: turn one of the authors' .pth files into an ordinary run."""

import io
import json
import math
import re
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vog import files, folders, locks, recipes
from vog.asrl.features import SETTINGS
from vog.asrl.published import EXTRACTOR
from vog.asrl.release import FRAMES, damaged, parsing
from vog.config import Config
from vog.data.released import Released
from vog.data.store import Store
from vog.errors import UserError
from vog.model.grounder import Grounder
from vog.recipes import dotted
from vog.run import BEST, DESCRIPTION, Run

# Our names for the weights, and the authors'. The substitutions are made in turn.
_NAMES = {
    r"^language\.embedding": "lstm_encoder.embed_tokens",
    r"^language\.lstm": "lstm_encoder.lstm",
    r"^language\.word": "lstm_out_feat_proj.0",
    r"^language\.role": "srl_arg_words_out_enc.0",
    r"^proposal": "prop_encoder.0",
    r"^segment": "seg_encoder.0",
    r"^classifier": "lin2",
    r"^verb": "seg_verb_classf",
    r"\.hidden": ".0",
    r"\.logit": ".2",
    r"^objects\.position": "pe_obj_sub_enc.0",
    r"^multimodal\.position": "pe_mul_sub_enc.0",
    r"^objects": "obj_txf.encoder",
    r"^multimodal": "mult_txf.encoder",
    r"\.(q|k|v|o)(uery|ey|alue|utput)\.": r".selfattn.layer.w\1.",
    r"attention_norm": "selfattn.layernorm",
    r"feed_forward_norm": "feedforward.layernorm",
    r"feed_forward\.0": "feedforward.layer.linear1",
    r"feed_forward\.2": "feedforward.layer.linear2",
}
# Switches that change a model's output, and that no experiment of the paper moves.
_FIXED = {
    "mdl.obj_tx.one_frm": False,
    "mdl.mul_tx.one_frm": True,
    "mdl.mul_tx.cross_frm": False,
    "misc.add_prop_to_region": False,
    "misc.ctx_for_seg_feats": 0,
    "misc.srl_arg_length": 5,
    "ds.max_seq_length": 20,
}
_SAMPLING = {"ds4": "cs", "random": "rnd", "ds4_random": "cs+rnd"}


def _read(url: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The authors' settings by dotted name, and their weights."""
    data = io.BytesIO(files.read(url))
    try:
        saved = torch.load(data, map_location="cpu", weights_only=True)
    except Exception:  # torch's own message would suggest loading it unsafely
        raise damaged(url, "it is not a checkpoint that holds only tensors and plain values") from None
    weights = {}
    with parsing(url):
        for key, tensor in saved["model_state_dict"].items():
            key = key.replace("module.", "").replace(".gamma", ".weight").replace(".beta", ".bias")
            weights[key] = tensor.float()
            if not tensor.isfinite().all():
                raise ValueError(f"{key} is not finite")
        return dotted(json.loads(saved["cfgtxt"])), weights


def _config(theirs: dict[str, Any]) -> Config:
    def transformer(name: str, used: bool) -> dict[str, Any]:
        return {
            "layers": theirs[f"mdl.{name}.n_layers"] if used else 0,
            "heads": theirs[f"mdl.{name}.n_heads"],
            "relative_position": theirs[f"mdl.{name}.use_rel"],
            "dropout": theirs[f"mdl.{name}.attn_drop"],
        }

    used = {"igrnd": (False, False), "vgrnd": (True, False), "vog": (theirs["mdl.obj_tx.to_use"], True)}
    objects, multimodal = used[theirs["mdl.name"]]
    data = {
        "strategy": theirs["ds.conc_type"],
        "clips": theirs["ds.trn_num_vid_sample"],
        "sampling": _SAMPLING[theirs["ds.trn_sample"]],
    }
    model = {
        "word_width": theirs["mdl.input_encoding_size"],
        "lstm_width": theirs["mdl.rnn.rnn_size"],
        "lstm_layers": theirs["mdl.rnn.num_layers"],
        "role_width": theirs["mdl.vsrl.lang_encode_size"],
        "proposal_width": theirs["mdl.vsrl.prop_encode_size"],
        "segment_width": theirs["mdl.vsrl.seg_encode_size"],
        "objects": transformer("obj_tx", objects),
        "multimodal": transformer("mul_tx", multimodal),
    }
    train = {"epochs": theirs["train.epochs"], "batch": theirs["train.bs"], "lr": theirs["train.lr"]}
    return recipes.from_dict({"released": True, "data": data, "model": model, "train": train})


def _converted(weights: dict[str, Tensor], model: Grounder, vocabulary: list[str]) -> dict[str, Tensor]:
    """The weights with which our model computes what the authors' does."""
    ours = {}
    for name in model.state_dict():
        key = name
        for pattern, replacement in _NAMES.items():
            key = re.sub(pattern, replacement, key)
        ours[name] = weights[key].clone()

    words = ours["language.embedding.weight"] = ours["language.embedding.weight"][:-1]  # the last is padding
    words[0] = words[vocabulary.index("UNK")]

    for part in "objects", "multimodal":
        if (transformer := getattr(model, part)) is None:
            continue
        layer = transformer.layers[0]
        padded_width, width = layer.query.weight.shape
        # They divide scores by the root of the whole width, and we by the root of a head's.
        scale = math.sqrt(layer.head_width / width)
        for name in [name for name in ours if name.startswith(part)]:
            kind = name.split(".")[-2]
            if kind in ("query", "position"):
                ours[name] *= scale
            # Their last head is narrower. Zeros make it as wide as the others and change no product.
            if kind in ("query", "key", "value"):
                ours[name] = F.pad(ours[name], (0, 0, 0, padded_width - width))
            elif kind == "output":
                ours[name] = F.pad(ours[name], (0, padded_width - width))
    if "objects.position.weight" in ours:
        ours["objects.position.weight"][:, 4] *= FRAMES  # there, they count time in frames and we in clips
    return ours


def import_checkpoint(file: files.Location, out: files.Location, data: files.Location) -> Run:
    """`data` is a store made by `from_asrl`. It has the word list, which a checkpoint lacks."""
    file, out, store = files.absolute(file), files.absolute(out), Store(data)
    if store.layout.extractor != EXTRACTOR:
        raise UserError(f"{store.url} is not the authors' release. Give a store from `vog data from-asrl`.")
    theirs, weights = _read(file)
    for key, value in _FIXED.items():
        if theirs.get(key, value) != value:
            raise UserError(f"{file} was trained with {key}={theirs[key]}. Only {value} can be imported.")

    with parsing(file):
        layout = replace(
            store.layout,
            proposals=SETTINGS[theirs["ds.exp_setting"]].proposals,
            proposal_width=weights["prop_encoder.0.weight"].shape[1],
            segment_width=weights["seg_encoder.0.weight"].shape[1],
        )
        vocabulary = Released().vocabulary(store)
        run = Run(out, _config(theirs), layout, vocabulary, store.id, store.url)
        replace(run, url=file).check_features(store)
        if (words := len(weights["lstm_encoder.embed_tokens.weight"]) - 2) != len(vocabulary) - 1:
            raise UserError(
                f"{file} knows {words:,} words, and {store.url} {len(vocabulary) - 1:,}. "
                "Import the release that it was trained on."
            )
        with torch.device("meta"):
            model = run.new_model()
        assert isinstance(model, Grounder)
        ours = _converted(weights, model, vocabulary)
        for name, weight in model.state_dict().items():
            if ours[name].shape != weight.shape:
                raise ValueError(f"{name} does not have the shape that its settings imply")
    run.note_pictures(store)
    with locks.writing(out):
        if folders.require_ours(out, "a run", DESCRIPTION) and not _holds_only(run, ours):
            raise UserError(f"{out} is not empty: it holds another run. Give a new or empty folder.")
        files.remove_unfinished(out)
        run.save()
        run.write_checkpoint(BEST, ours, {})
    return run


def _holds_only(run: Run, tensors: dict[str, Tensor]) -> bool:
    """Whether the run's folder holds this very import, whole or cut off."""
    if Run.open(run.url) != run:
        return False
    stored = run.read_checkpoint(BEST)[0] if files.exists(run.file(BEST)) else {}
    return all(torch.equal(tensor, tensors[name]) for name, tensor in stored.items())
