"""The two pretrained networks: a detector that takes any noun, and an encoder of pictures and text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors import SafetensorError
from torch import nn

from vog.errors import UserError

BATCH = 8
MAX_STRETCH = 2


def load(kind: Any, name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UserError(
            f"The model {name} could not be loaded: {str(error).splitlines()[0]} "
            "Give a Hugging Face name (its first use needs the network) or a folder."
        ) from error


def load_weights(kind: Any, name: str) -> Any:
    # A stranger's run chooses the model, and its files could name a kernel to download.
    model, found = load(kind, name, dtype=torch.float32, attn_implementation="sdpa", output_loading_info=True)
    if missing := found["missing_keys"]:  # transformers would leave them random
        raise UserError(f"The model {name} lacks {len(missing)} weights, such as {min(missing)}.")
    return model


def load_config(name: str, *types: str) -> Any:
    config = load(transformers.AutoConfig, name)
    if config.model_type not in types:
        raise UserError(f"{name} is a {config.model_type} model. Here it must be one of: {', '.join(types)}.")
    return config


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _use_bf16(blocks: nn.Module, device: str) -> None:
    """Only the products within transformer blocks: the residual stream, norms and heads stay fp32."""
    for module in blocks.modules():
        if isinstance(module, nn.Linear):
            module.bfloat16()  # once, where autocast would cast on every call
    blocks.forward = torch.autocast(device, torch.bfloat16)(blocks.forward)


def _padded(picture: Image.Image) -> Image.Image:
    """The processor stretches to a square, which loses people in a panorama. At 16:9, padding loses more."""
    if max(picture.size) <= MAX_STRETCH * min(picture.size):
        return picture
    least = max(picture.size) * 3 // 4
    padded = Image.new("RGB", (max(picture.width, least), max(picture.height, least)), "gray")
    padded.paste(picture)
    return padded


class _Network:
    def __init__(self, kind: Any, name: str) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = load_weights(kind, name).to(self.device)
        self.processor = load(transformers.AutoProcessor, name)
        if has_bf16(self.device):
            for path, module in self.model.named_modules():
                if path.endswith("_model.encoder"):
                    _use_bf16(module, self.device)

    def _pixels(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        return self.processor(images=list(pictures), return_tensors="pt").pixel_values.to(self.device)

    @torch.inference_mode()
    def _embed_texts(self, model: Any, texts: Sequence[str], padding: str) -> np.ndarray:
        most = model.config.text_config.max_position_embeddings  # SigLIP 2's tokenizer does not know it
        tokens = self.processor.tokenizer(
            list(texts), padding=padding, truncation=True, max_length=most, return_tensors="pt"
        )
        output = model.get_text_features(**tokens.to(self.device))
        return unit(output.pooler_output.cpu().numpy())


class Detector(_Network):
    """OWL-ViT. A box's feature is its class embedding, then its logit's shift and scale."""

    def __init__(self, name: str) -> None:
        super().__init__(transformers.OwlViTForObjectDetection, name)

    def embed_nouns(self, nouns: Sequence[str]) -> np.ndarray:
        return self._embed_texts(self.model.owlvit, [f"a photo of a {noun}" for noun in nouns], "longest")

    @torch.inference_mode()
    def detect(self, picture: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """One box per patch: boxes [N, 4] in the picture's pixels, and features [N, D]."""
        padded = _padded(picture)
        grid = self.model.image_embedder(self._pixels([padded]))[0]
        patches, head = grid.flatten(1, 2), self.model.class_head
        centres, sizes = self.model.box_predictor(patches, grid)[0].split(2, dim=-1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1).cpu().numpy()
        boxes = (boxes * (padded.size * 2)).clip(0, picture.size * 2).astype(np.float32)
        embeddings = nn.functional.normalize(head.dense0(patches), dim=-1)
        embeddings *= embeddings.shape[-1] ** 0.5  # entries near 1 suit the layers trained on them
        features = [embeddings, head.logit_shift(patches), head.elu(head.logit_scale(patches)) + 1]
        return boxes, torch.cat(features, dim=-1)[0].cpu().numpy()

    @staticmethod
    def probabilities(features: np.ndarray, nouns: np.ndarray) -> np.ndarray:
        """The detector's own score [..., N] of features [..., D] for embedded nouns [N, D - 2]."""
        logits = (unit(features[..., :-2]) @ nouns.T + features[..., -2:-1]) * features[..., -1:]
        return torch.from_numpy(logits).sigmoid().numpy()


class Encoder(_Network):
    """SigLIP or CLIP: pictures and texts as unit vectors of one space."""

    def __init__(self, name: str) -> None:
        super().__init__(transformers.AutoModel, name)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._embed_texts(self.model, texts, "max_length")  # SigLIP reads the last position

    @torch.inference_mode()
    def embed_pictures(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        parts = [
            self.model.get_image_features(self._pixels(pictures[at : at + BATCH])).pooler_output
            for at in range(0, len(pictures), BATCH)
        ]
        return unit(torch.cat(parts).cpu().numpy())
