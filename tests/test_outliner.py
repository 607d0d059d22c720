import numpy as np
import pytest
import torch
import transformers
from films import needs_models
from PIL import Image, ImageDraw
from staged import stage

from vog.data.boxes import iou
from vog.errors import UserError
from vog.perception import sam
from vog.perception.settings import OUTLINER, REVISIONS

pytestmark = needs_models
BALLS = np.array([[30, 30, 110, 110], [196, 60, 256, 144]])  # the second touches two sides


@pytest.fixture(scope="module")
def picture():
    picture = Image.fromarray(stage(0))
    for ball, colour in zip(BALLS, ("red", "blue"), strict=True):
        ImageDraw.Draw(picture).ellipse((ball - [0, 0, 1, 1]).tolist(), colour)
    return picture


@torch.no_grad()
def test_masks_are_those_of_transformers(picture, monkeypatch):
    side, _ = sam.SIZE
    monkeypatch.setattr(sam, "MARGIN", 10)
    config = transformers.Sam2Config.from_pretrained(OUTLINER, revision=REVISIONS[OUTLINER])
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // step] * 2 for step in (4, 8, 16)]
    model = transformers.Sam2Model.from_pretrained(OUTLINER, revision=REVISIONS[OUTLINER], config=config)
    pixels = (np.array(picture.resize((side, side), Image.Resampling.BILINEAR)) - sam.MEAN) / sam.DEVIATION
    boxes = BALLS / (picture.size * 2)
    expected = model(
        torch.tensor(pixels).float().permute(2, 0, 1)[None],
        input_boxes=torch.tensor(boxes * side - 0.5).float()[None],
    ).pred_masks[0, :, -1]
    ours = [logits for logits, _ in sam.Sam(quick=False).masks(picture, boxes)]
    np.testing.assert_allclose(ours, expected, atol=0.02)


def test_a_missing_model_says_how_to_do_without(tmp_path, picture):
    with pytest.raises(UserError, match=r"could not be loaded.*--no-tighten"):
        sam.Sam(str(tmp_path)).tighten(picture, np.array([[0, 0, 1.0, 1]]))


def test_rough_boxes_become_tight(picture):
    rough = BALLS + np.array([[-9, 6, 8, 9], [-9, -10, 0, -5]])
    tight = sam.Sam().tighten(picture, rough / (picture.size * 2)) * (picture.size * 2)
    assert iou(rough, BALLS).max() < 0.75 and iou(tight, BALLS).min() > 0.9
