"""SigLIP and SigLIP 2, the encoder. B is pictures or texts, T tokens, N boxes, H heads, D width."""

import string
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from vog.perception.hub import Pretrained
from vog.perception.tower import Patches, Tower, Weights, embed_by_length

DEFAULTS = {  # what a config.json leaves out
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
}


def _weights(model: Pretrained, side: str, quick: bool) -> Weights:
    return Weights(model, f"{side}_model.", DEFAULTS | model.settings()[f"{side}_config"], quick)


class SiglipVision:
    def __init__(self, model: Pretrained, quick: bool) -> None:
        weights = _weights(model, "vision", quick)
        self.patches, self.tower, self.norm = Patches(weights), Tower(weights), weights.norm("post_layernorm")
        self.positions = (
            weights["embeddings.position_embedding.weight"] + weights["embeddings.patch_embedding.bias"]
        )
        self.side = round(len(self.positions) ** 0.5)
        heads = weights.config["num_attention_heads"]
        (to_query, to_key, self.to_value), (query_bias, _, self.value_bias) = (
            weights[f"head.attention.in_proj_{part}"].chunk(3) for part in ("weight", "bias")
        )
        query = F.linear(weights["head.probe"].flatten(), to_query, query_bias).view(heads, 1, -1)
        # The head has one fixed query, so its logits are a linear map [H, D] of the tokens.
        self.to_logits = (query @ to_key.unflatten(0, (heads, -1)))[:, 0] / query.shape[-1] ** 0.5
        self.out = weights.linear("head.attention.out_proj")
        self.head_norm, self.mlp = weights.norm("head.layernorm"), weights.mlp("head.mlp")

    def tokens(self, pictures: Sequence[Image.Image]) -> Tensor:
        """[B, T, D], row by row."""
        return self.norm(self.tower(self.patches(pictures, self.side, self.side) + self.positions))

    def pool(self, tokens: Tensor, shares: Tensor) -> Tensor:
        """[1 + N, D]: the model's view of a picture's tokens [T, D], and of `shares` [N, T] of them.

        Within a box the head attends evenly. Its own attention is drawn to patches that sum up the picture.
        """
        attended = F.linear(tokens, self.to_logits).T.softmax(-1) @ tokens  # [H, D]
        whole = (self.to_value.unflatten(0, (len(attended), -1)) @ attended[..., None]).flatten()
        x = self.out(torch.cat([whole[None], F.linear(shares @ tokens, self.to_value)]) + self.value_bias)
        return x + self.mlp(self.head_norm(x))


class SiglipText:
    def __init__(self, model: Pretrained, quick: bool) -> None:
        weights = _weights(model, "text", quick)
        self.tower, self.norm, self.head = (
            Tower(weights),
            weights.norm("final_layer_norm"),
            weights.linear("head"),
        )
        self.words = model["text_model.embeddings.token_embedding.weight"]
        self.positions = weights["embeddings.position_embedding.weight"]
        first = model.settings("tokenizer_config.json")["tokenizer_class"].startswith("Siglip")
        self.pieces = SentencePieceProcessor(str(model.file("spiece.model" if first else "tokenizer.model")))
        self.pad = self.pieces.eos_id() if first else self.pieces.pad_id()
        self.dropped = str.maketrans("", "", string.punctuation if first else "")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        pieces = self.pieces.encode([text.lower().translate(self.dropped) for text in texts])
        length = len(self.positions)  # the model reads its answer at the last place, after the padding
        ended = ([*ids[: length - 1], self.pieces.eos_id()] for ids in pieces)
        return embed_by_length([ids + [self.pad] * (length - len(ids)) for ids in ended], self._embed)

    def _embed(self, tokens: Tensor) -> Tensor:
        x = self.words[tokens].to(self.positions.device) + self.positions
        return self.head(self.norm(self.tower(x)[:, -1]))
