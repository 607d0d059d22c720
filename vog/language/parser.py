"""A small tagger and dependency parser, after Dozat and Manning (2017). `distil/` trains it.

Axes: B sentences of one length, W words, F features of a word, H the width of a word's state.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import dropout1d

from vog.language.dictionary import MODEL, dictionary, unaccented
from vog.language.tree import Parse

WEIGHTS = "parser.safetensors"
LONGEST = 128  # words that are parsed together: decoding takes their cube
VECTOR, STATE, ARC = 96, 256, 96  # widths
REACH = 12  # distances to a head are told apart up to this many words
CAPITAL, VERB = "capital", "verb"  # features that depend on the sentence

Sentence = tuple[list[str], Collection[int]]  # its words, and which of them are known to be verbs


def word_features(word: str) -> tuple[int, list[str]]:
    """A lower-case word's row of the vectors, and its features, of which the word itself is the first."""
    known, word = dictionary(), unaccented(word)
    stems = {part: known.inflected_from(word, part) for part in known.lemmas}
    row = next((known.vocabulary[form] for form in (word, *stems.values()) if form in known.vocabulary), 0)
    parts = [f"{part}:{word in known.lemmas[part]:d}{bool(stem):d}" for part, stem in stems.items()]
    shape = "letters" if word.isalpha() else "number" if word[:1].isdigit() else "signs"
    kind = known.kinds.get(stems["noun"] or word) or known.kinds.get(word)
    endings = [f"{length}:{word[-length:]}" for length in (1, 2, 3)]
    return row, [f"word:{word}", *endings, *parts, f"{shape}:{word in known.vocabulary:d}", f"kind:{kind}"]


class Parser(nn.Module):
    vectors: Tensor  # [vocabulary, VECTOR], fixed, in 8 bits

    def __init__(self, features: list[str], tags: list[str], relations: list[str]) -> None:
        super().__init__()
        self.names = {"features": features, "tags": tags, "relations": relations}
        self.feature_ids = {name: i for i, name in enumerate(features, 1)}  # 0 is any other
        self.word_ids = lru_cache(1 << 16)(self._word_ids)
        self.register_buffer("vectors", torch.zeros(len(dictionary().vocabulary) + 1, VECTOR).to(torch.int8))
        self.project = nn.Linear(VECTOR, VECTOR)
        self.features = nn.EmbeddingBag.from_pretrained(
            torch.zeros(len(features) + 1, VECTOR), freeze=False, mode="sum", padding_idx=0
        )
        self.layers = nn.ModuleList(
            nn.LSTM(width, STATE // 2, batch_first=True, bidirectional=True) for width in (VECTOR, STATE)
        )
        self.tag = nn.Linear(STATE, len(tags))
        self.ends = nn.Linear(STATE, 4 * ARC)  # a word as dependent and as head, for arcs and for relations
        self.arc = nn.Linear(ARC, ARC)
        self.distance = nn.Linear(ARC, 2 * REACH + 1)
        self.relation = nn.Linear(ARC, len(relations))

    def _word_ids(self, word: str) -> list[int]:
        row, features = word_features(word)
        return [row, *(self.feature_ids.get(name, 0) for name in features)]

    def encode(self, sentence: Sentence) -> list[list[int]]:
        """[W, 1 + F]: each word's row of the vectors, then its features."""
        words, verbs = sentence
        capitals = [word[0].isupper() for word in words]
        telling = 2 * sum(capitals) <= len(words)  # in a title, a capital marks no name
        capital, verb = self.feature_ids[CAPITAL], self.feature_ids[VERB]
        return [
            [*self.word_ids(word.lower()), capital * (telling and i > 0 and capitals[i]), verb * (i in verbs)]
            for i, word in enumerate(words)
        ]

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits of tags [B, W, tags] and of heads [B, W, W], and the states [B, W, 2 ARC] for `relate`."""
        features = self.features(ids[..., 1:].flatten(0, 1)).unflatten(0, ids.shape[:2])
        words = self.project(self.vectors[ids[..., 0]] / 32) + features
        first = self.layers[0](self._drop(words))[0]
        states = self._drop(first + self.layers[1](self._drop(first))[0])  # [B, W, H]
        dependent, head, rest = self.ends(states).split([ARC, ARC, 2 * ARC], dim=-1)
        dependent, places = dependent.relu(), torch.arange(ids.shape[1])
        distances = (places - places[:, None]).clamp(-REACH, REACH) + REACH  # [W, W]
        by_distance = self.distance(dependent).gather(2, distances.expand(len(ids), -1, -1))
        return self.tag(states), self.arc(dependent) @ head.relu().mT / 4 + by_distance, rest

    def relate(self, states: Tensor, heads: Tensor) -> Tensor:
        """Logits [B, W, relations] of each word's relation to its head [B, W]."""
        dependent, head = states.chunk(2, dim=-1)
        return self.relation((dependent + head.take_along_dim(heads[..., None], dim=1)).relu())

    def _drop(self, states: Tensor) -> Tensor:
        return dropout1d(states.mT, 0.15, self.training).mT

    @torch.inference_mode()
    def parse(self, sentences: Sequence[Sentence]) -> list[Parse]:
        tags, relations = self.names["tags"], self.names["relations"]
        not_verb, verb = torch.tensor([not tag.startswith("VB") for tag in tags]), self.feature_ids[VERB]
        parses = {}
        for batch in equal_batches([len(words) for words, _ in sentences], 2048):
            ids = torch.from_numpy(np.array([self.encode(sentences[i]) for i in batch]))
            tag_logits, head_logits, states = self(ids)
            tag_logits.masked_fill_((ids[..., -1:] == verb) & not_verb, -torch.inf)
            heads = best_trees(head_logits.log_softmax(-1).numpy())
            relation_logits = self.relate(states, torch.tensor(heads))
            relation_logits[..., relations.index("ROOT")] = -torch.inf  # the tree says which word that is
            links = relation_logits.argmax(-1).tolist()
            for i, *own in zip(batch, tag_logits.argmax(-1).tolist(), heads, links, strict=True):
                named = ["ROOT" if own[1][j] == j else relations[link] for j, link in enumerate(own[2])]
                parses[i] = Parse(sentences[i][0], [tags[tag] for tag in own[0]], own[1], named)
        return [parses[i] for i in range(len(sentences))]

    def save(self, folder: Path) -> None:
        weights = {k: v.half() if v.is_floating_point() else v for k, v in self.state_dict().items()}
        save_file(weights, folder / WEIGHTS, {"names": json.dumps(self.names)})


@cache
def shipped_parser() -> Parser:
    with safe_open(MODEL / WEIGHTS, "pt") as file, torch.random.fork_rng(devices=[]):
        parser = Parser(**json.loads(file.metadata()["names"]))
        parser.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return parser.eval()


def equal_batches(lengths: Sequence[int], words: int) -> list[list[int]]:
    """Sentences of one length, about `words` words to a batch, so that nothing is padded."""
    by_length = defaultdict(list)
    for i, length in enumerate(lengths):
        by_length[length].append(i)
    return [
        batch.tolist()
        for length, same in by_length.items()
        for batch in np.array_split(same, -(-len(same) * length // words))
    ]


def best_trees(scores: np.ndarray) -> list[list[int]]:
    """Eisner's algorithm: the heads of the best tree whose arcs do not cross.

    scores[b, i, j] is for word j as the head of word i, and scores[b, i, i] for i as the root.
    """
    count, length, _ = scores.shape
    # [b, head, end]: the best half of a subtree that reaches `end`, and the best that an arc to `end` covers.
    half, arc = np.zeros_like(scores), np.zeros_like(scores)
    half_split, arc_split = np.zeros(scores.shape, int), np.zeros(scores.shape, int)
    for width in range(1, length):
        left = np.arange(length - width)
        right, middle = left + width, left[:, None] + np.arange(width)
        joined = half[:, left[:, None], middle] + half[:, right[:, None], middle + 1]
        for head, end, last in (left, right, middle + 1), (right, left, middle):
            arc[:, head, end] = joined.max(-1) + scores[:, end, head]
            arc_split[:, head, end] = left + joined.argmax(-1)
            grown = arc[:, head[:, None], last] + half[:, last, end[:, None]]
            half[:, head, end], half_split[:, head, end] = grown.max(-1), last[:, 0] + grown.argmax(-1)
    roots = (half[:, :, 0] + half[:, :, -1] + scores.diagonal(axis1=1, axis2=2)).argmax(-1).tolist()
    trees = [[root] * length for root in roots]
    for b in range(count):
        halves = [(roots[b], 0), (roots[b], length - 1)]
        for parent, edge in halves:
            if parent != edge:
                child = int(half_split[b, parent, edge])
                trees[b][child], split = parent, int(arc_split[b, parent, child])
                halves += [(child, edge), (min(parent, child), split), (max(parent, child), split + 1)]
    return trees
