"""CLIP's two towers, on which OWL-ViT is also built. B is pictures or texts, T tokens, D width."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from tokenizers.models import BPE
from torch import Tensor

from vog.perception.hub import Pretrained
from vog.perception.products import best_device
from vog.perception.tower import Patches, Tower, Weights, embed_by_length

# What a config.json leaves out.
_BOTH = {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "num_hidden_layers": 12}
DEFAULTS = {"vision": _BOTH | {"num_attention_heads": 12}, "text": _BOTH | {"num_attention_heads": 8}}
WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def tower_weights(model: Pretrained, root: str, side: str, quick: bool) -> Weights:
    return Weights(model, f"{root}{side}_model.", DEFAULTS[side] | model.settings()[f"{side}_config"], quick)


class ClipVision:
    def __init__(self, weights: Weights, first_norm: str) -> None:
        self.patches, self.tower = Patches(weights), Tower(weights)
        self.first_norm, self.last_norm = weights.norm(first_norm), weights.norm("post_layernorm")
        positions = weights["embeddings.position_embedding.weight"]
        self.summary = weights["embeddings.class_embedding"] + positions[0]
        self.side = round((len(positions) - 1) ** 0.5)
        self.positions = positions[1:].unflatten(0, (self.side, self.side))

    def __call__(self, pictures: Sequence[Image.Image], rows: int, columns: int) -> Tensor:
        """[B, 1 + rows * columns, D]: the token that sums up the picture, then one for each patch."""
        x = self.patches(pictures, rows, columns) + self.positions[:rows, :columns].flatten(0, 1)
        x = torch.cat([self.summary.expand(len(x), 1, -1), x], dim=1)
        return self.last_norm(self.tower(self.first_norm(x)))


class ClipRegions:
    def __init__(self, model: Pretrained, quick: bool) -> None:
        self.vision = ClipVision(tower_weights(model, "", "vision", quick), "pre_layrnorm")  # so it is spelt
        self.projection, self.side = model["visual_projection.weight"].to(best_device()), self.vision.side

    def tokens(self, pictures: Sequence[Image.Image]) -> Tensor:
        return self.vision(pictures, self.side, self.side)

    def pool(self, tokens: Tensor, shares: Tensor) -> Tensor:
        """[1 + N, width]: the picture's own token, and the mean of `shares` [N, T - 1] of its patches."""
        return F.linear(torch.cat([tokens[:1], shares @ tokens[1:]]), self.projection)


class ClipText:
    def __init__(self, model: Pretrained, quick: bool, root: str = "") -> None:
        weights = tower_weights(model, root, "text", quick)
        self.tower, self.last_norm = Tower(weights), weights.norm("final_layer_norm")
        self.words = model[f"{weights.prefix}embeddings.token_embedding.weight"]
        self.positions = weights["embeddings.position_embedding.weight"]
        self.projection = model[f"{root}text_projection.weight"].to(self.positions.device)
        files = (str(model.file(name)) for name in ("vocab.json", "merges.txt"))
        self.tokenizer = Tokenizer(BPE.from_file(*files, end_of_word_suffix="</w>"))
        self.tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
        self.tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(Regex(WORDS), "removed", invert=True), pre_tokenizers.ByteLevel(False)]
        )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        start, end = map(self.tokenizer.token_to_id, ("<|startoftext|>", "<|endoftext|>"))
        most = len(self.positions) - 2
        tokens: list[list] = [[start, *self.tokenizer.encode(text).ids[:most], end] for text in texts]
        return embed_by_length(tokens, self._embed)

    def _embed(self, tokens: Tensor) -> Tensor:
        x = self.words[tokens].to(self.positions.device) + self.positions[: tokens.shape[1]]
        return F.linear(self.last_norm(self.tower(x, causal=True)[:, -1]), self.projection)
