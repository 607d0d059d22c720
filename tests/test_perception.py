"""Our towers against those of transformers, on tiny models with random weights and the real tokenizers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers
from films import needs_models
from PIL import Image

from vog.errors import UserError
from vog.model.detections import Detections
from vog.perception.extractor import Extractor
from vog.perception.hub import Pretrained
from vog.perception.products import product
from vog.perception.settings import DETECTOR, ENCODER, REVISIONS, describe

TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXTS = ["a man's 2 dogs, running.", "café", "a man runs and " * 40]
PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 12, 3), np.uint8)).resize((80, 60))


def tiny_model(folder, name, kind, config, **pictures):
    real = Pretrained(name, REVISIONS[name])
    for path in real.file("config.json").parent.glob("*"):
        if path.suffix != ".safetensors" and path.name != "tokenizer.json":
            shutil.copyfile(path, folder / path.name)
    settings = real.settings("preprocessor_config.json") | pictures
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    torch.manual_seed(0)
    model = kind(config).eval()
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)  # biases start at zero
    model.save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("owlvit", "siglip", "clip")}
    vision, size = TOWER | {"image_size": 64, "patch_size": 16}, {"height": 64, "width": 64}
    towers = {"text_config": TOWER, "vision_config": vision, "projection_dim": 32}
    t = transformers
    siglip = t.SiglipConfig(text_config=TOWER | {"vocab_size": 256000}, vision_config=vision)
    cropped = {"size": {"shortest_edge": 64}, "crop_size": size, "do_center_crop": True}
    made = {
        "owlvit": (DETECTOR, t.OwlViTForObjectDetection, t.OwlViTConfig(**towers), {"size": size}),
        "siglip": (ENCODER, t.SiglipModel, siglip, {"size": size}),
        "clip": (DETECTOR, t.CLIPModel, t.CLIPConfig(**towers), cropped),
    }
    return {k: (str(folders[k]), tiny_model(folders[k], *how[:3], **how[3])) for k, how in made.items()}


def exact(models, encoder="siglip"):
    layout = describe(1, 16, models["owlvit"][0], models[encoder][0])
    return Extractor(replace(layout, extractor=layout.extractor | {"quick": False, "patches": None}))


@needs_models
@torch.no_grad()
def test_the_detector_gives_the_boxes_and_scores_of_transformers(models):
    (folder, model), detector = models["owlvit"], exact(models).detector
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
    tokens = tokenizer(TEXTS, padding=True, truncation=True, max_length=16, return_tensors="pt")
    pixels = transformers.OwlViTImageProcessorPil.from_pretrained(folder)(PICTURE, return_tensors="pt")
    expected = model(**tokens, **pixels)
    boxes, features = detector.detect([PICTURE])
    logits = Detections(torch.tensor(features), 32).logits(torch.tensor(detector.embed_texts(TEXTS)))
    torch.testing.assert_close(logits.mT, expected.logits, atol=1e-3, rtol=1e-3)
    corners = transformers.image_transforms.center_to_corners_format(expected.pred_boxes)
    np.testing.assert_allclose(boxes, corners.clamp(0, 1) * torch.tensor([80, 60, 80, 60]), atol=0.02)


@needs_models
@pytest.mark.parametrize("kind", ["siglip", "clip"])
@torch.no_grad()
def test_the_encoder_gives_the_embeddings_of_transformers(models, kind):
    (folder, model), encoder = models[kind], exact(models, kind).encoder
    if kind == "siglip":
        real = Pretrained(ENCODER, REVISIONS[ENCODER]).file("tokenizer.json")
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(real), pad_token="<pad>")
        processor = transformers.SiglipImageProcessorPil
    else:
        tokenizer, processor = (
            transformers.CLIPTokenizer.from_pretrained(folder),
            transformers.CLIPImageProcessorPil,
        )
    length = model.config.text_config.max_position_embeddings
    tokens = tokenizer(TEXTS, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
    square = PICTURE.resize((64, 64))
    expected = model(tokens.input_ids, **processor.from_pretrained(folder)(square, return_tensors="pt"))
    np.testing.assert_allclose(encoder.embed_texts(TEXTS), expected.text_embeds, atol=1e-3)
    [views] = encoder.embed_regions([square], [np.array([[0, 0, 0.3, 0.3]])])
    np.testing.assert_allclose(views[:1], expected.image_embeds, atol=1e-3)
    assert views[0] @ views[1] < 0.999


def test_quick_products_stay_close_beside_a_spike_and_ignore_the_rest_of_the_batch():
    torch.manual_seed(0)
    weight, bias, x = torch.randn(40, 256), torch.randn(40), torch.randn(3, 5, 256)
    x[..., 7], weight[:, 7] = 200, 0
    quick = product(weight, bias, torch.device("cpu"), quick=True, spiky=True)
    expected = F.linear(x, weight, bias)
    assert (quick(x) - expected).norm() < 0.3 * expected.norm()
    x[..., 7] = 0
    assert (quick(x) - expected).norm() < 0.03 * expected.norm()
    torch.testing.assert_close(quick(x[:1]), quick(x)[:1], atol=1e-4, rtol=0)


@needs_models
def test_a_model_folder_that_has_changed_or_lacks_a_weight_is_refused(models, tmp_path):
    folder = shutil.copytree(models["owlvit"][0], tmp_path / "mine")
    layout = describe(1, 4, str(folder), models["siglip"][0])
    safetensors.torch.save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(UserError, match="have changed"):
        Extractor(layout)
    with pytest.raises(UserError, match="could not be loaded"):
        Extractor(describe(1, 4, str(folder), models["siglip"][0]))([PICTURE])


def test_a_model_folder_brings_no_code(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="is a mine model"):
        describe(1, 4, str(tmp_path))
    assert not (tmp_path / "ran").exists()
