"""A BIO tagger on a Hugging Face encoder, after Shi and Lin (2019).

Axes: B (sentence, predicate) pairs, T word pieces, W words, H the encoder's width.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, PreTrainedModel

from vog import documents, files
from vog.errors import UserError
from vog.formats import Format
from vog.language.bio import Argument, arguments, decode, tag_set

SETTINGS, TOKENIZER, WEIGHTS = "tagger.json", "tokenizer.json", "tagger.safetensors"
FORMAT = Format(
    "vog-labeller",
    upgrades=[lambda fields: fields | {"sha256": {}}],
    checksum_since=2,
    advice="Copy it again, or rerun `vog roles train`.",
)
REACH = 8  # the predicate indicator tells distances apart up to this many words


class Item(NamedTuple):
    """A sentence, as read for one of its predicates."""

    pieces: Tensor  # [T] ids
    distances: Tensor  # [T] from each piece's word to the predicate, clipped and shifted to be >= 0
    firsts: Tensor  # [W] each word's first piece
    predicate: int


def batches(items: Sequence[Item], pieces: int, jitter: np.ndarray | float = 0.0) -> list[list[int]]:
    """Items of like length, about `pieces` word pieces to a batch, so that little is spent on padding."""
    lengths = np.array([len(item.pieces) for item in items])
    order = np.argsort(lengths + jitter, kind="stable")
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // pieces)) + 1
    return [part.tolist() for part in np.split(order, cuts) if len(part)]


class Tagger(nn.Module):
    def __init__(self, encoder: PreTrainedModel, tokenizer: Tokenizer, roles: list[str]) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.roles = encoder, tokenizer, roles
        self.tags = tag_set(roles)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        words = encoder.get_input_embeddings().get_parameter("weight").detach()
        self.indicator = nn.Embedding(2 * REACH + 1, words.shape[1])
        with torch.no_grad():  # at first only the predicate is marked, so the encoder reads as it was trained
            self.indicator.weight.zero_()[REACH].normal_(std=float(words.std()))
        width = encoder.config.hidden_size
        self.head = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, len(self.tags)))

    def items(self, words: Sequence[str], predicates: Sequence[int]) -> list[Item]:
        encoding = self.tokenizer.encode(list(words), is_pretokenized=True)
        limit = self.encoder.config.max_position_embeddings - 2  # RoBERTa reserves two positions
        if len(encoding.ids) > limit:
            raise UserError(
                f"The sentence {' '.join(words[:8])!r}... has {len(encoding.ids)} word pieces, "
                f"and the encoder reads {limit}. Split it."
            )
        owner = torch.tensor([-1 if word is None else word for word in encoding.word_ids]).cummax(0).values
        # A word that the tokenizer erases borrows the piece after it.
        firsts = torch.searchsorted(owner, torch.arange(len(words))).clamp(max=len(owner) - 1)
        pieces = torch.tensor(encoding.ids)
        special = torch.tensor(encoding.special_tokens_mask, dtype=torch.bool)
        return [
            Item(pieces, (owner - p).masked_fill(special, REACH).clamp(-REACH, REACH) + REACH, firsts, p)
            for p in predicates
        ]

    def forward(self, items: Sequence[Item]) -> Tensor:
        """Logits [B, W, tags]."""

        def pad(rows: list[Tensor]) -> Tensor:
            return pad_sequence(rows, batch_first=True).to(self.indicator.weight.device)

        embedded = self.encoder.get_input_embeddings()(pad([item.pieces for item in items]))
        embedded = embedded + self.indicator(pad([item.distances for item in items]))
        mask = pad([torch.ones_like(item.pieces) for item in items])
        hidden = self.encoder(inputs_embeds=embedded, attention_mask=mask).last_hidden_state  # [B, T, H]
        words = hidden.take_along_dim(pad([item.firsts for item in items])[..., None], dim=1)  # [B, W, H]
        predicate = words[torch.arange(len(items)), [item.predicate for item in items]]  # [B, H]
        return self.head(torch.cat([words, predicate[:, None].expand_as(words)], dim=-1))

    @torch.inference_mode()
    def tag(
        self, sentences: Sequence[Sequence[str]], predicates: Sequence[Sequence[int]]
    ) -> list[list[Argument]]:
        """The arguments of each predicate of each sentence, in one flat list."""
        items = [item for pair in zip(sentences, predicates, strict=True) for item in self.items(*pair)]
        found: list[list[Argument]] = [[] for _ in items]
        verb = self.tags.index("B-V")
        for batch in batches(items, pieces=2048):
            for i, logits in zip(batch, self([items[i] for i in batch]).cpu().numpy(), strict=True):
                scores, predicate = logits[: len(items[i].firsts)], items[i].predicate
                scores[:, verb] = scores[predicate] = -np.inf  # the predicate, and only it, opens V
                scores[predicate, verb] = 0
                found[i] = arguments([self.tags[tag] for tag in decode(scores)])
        return found

    def save(self, url: str) -> None:
        weights = {name: value.cpu().clone() for name, value in self.state_dict().items()}
        parts = {WEIGHTS: safetensors.torch.save(weights), TOKENIZER: self.tokenizer.to_str().encode()}
        for name, data in parts.items():
            files.write(files.join(url, name), data)
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in parts.items()}
        settings = {"roles": self.roles, "encoder": self.encoder.config.to_diff_dict(), "sha256": digests}
        FORMAT.write(files.join(url, SETTINGS), settings)  # last: it marks the folder as complete

    @classmethod
    def load(cls, url: str) -> Tagger:
        settings = _read_settings(files.join(url, SETTINGS))
        parts = {name: files.read(files.join(url, name)) for name in (TOKENIZER, WEIGHTS)}
        for name, digest in settings["sha256"].items():
            if hashlib.sha256(parts[name]).hexdigest() != digest:
                raise FORMAT.damaged(files.join(url, name), "its checksum is wrong, so it was altered")
        try:
            # The folder may be a stranger's, and could name code or a kernel to download.
            config = AutoConfig.for_model(**settings["encoder"])
            encoder = AutoModel.from_config(config, trust_remote_code=False, attn_implementation="eager")
            tagger = cls(encoder, Tokenizer.from_buffer(parts[TOKENIZER]), settings["roles"])
            tagger.load_state_dict(safetensors.torch.load(parts[WEIGHTS]))
        except Exception as error:  # transformers and tokenizers raise many kinds
            raise FORMAT.damaged(url, str(error)) from None
        return tagger.eval()


def _read_settings(url: str) -> dict:
    document = documents.read_json(url)
    if isinstance(document, dict) and document.keys() == {"roles", "encoder"}:  # version 1 had no envelope
        document |= {"format": FORMAT.name, "version": 1}
    return FORMAT.unseal(document, url)
