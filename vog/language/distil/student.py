"""Trains the parser on the teacher's trees and on variations of them."""

import random
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from vog import progress
from vog.language.distil.tables import word_vectors
from vog.language.distil.teacher import LONGEST
from vog.language.distil.variations import Variations, tidy
from vog.language.parser import CAPITAL, VECTOR, VERB, Parser, equal_batches, word_features
from vog.language.tree import Parse

EPOCHS = 12
BATCH = 400  # words
LEARNING_RATE = 5e-3
VARIATIONS = 8_000  # new ones for each epoch
COMMON = 8  # a feature is learnt if it occurs this often


def train_parser(captions: list[Parse], prose: list[Parse], out: Path) -> dict[str, float]:
    tidied = [tidy(parse) for parse in captions if parse.relations.count("ROOT") == 1]
    variations = Variations((tree for _, tree in tidied), seed=0)
    real = [parse for parse, _ in tidied] + [parse for parse in prose if parse.relations.count("ROOT") == 1]
    del tidied
    torch.manual_seed(0)
    parser, rng = _untrained(real), random.Random(0)
    optimizer = torch.optim.AdamW(parser.parameters(), betas=(0.9, 0.95), weight_decay=0.03, fused=True)
    has_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    started, fixed, losses = time.process_time(), [_example(parser, parse) for parse in real], list[float]()
    for epoch in (bar := progress.bar(range(EPOCHS), desc="parser", unit="epoch")):
        made = (variations.make() for _ in range(VARIATIONS))
        examples = fixed + [_example(parser, parse) for parse in made if len(parse.words) <= LONGEST]
        rng.shuffle(examples)
        batches = equal_batches([len(example) for example in examples], BATCH)
        rng.shuffle(batches)
        losses = []
        for step, batch in enumerate(batches):
            done = (epoch + (step + 1) / len(batches)) / EPOCHS
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(50 * done, 1, 1.5 * (1 - done))
            with torch.autocast("cpu", enabled=has_bf16):
                loss = _loss(parser, torch.from_numpy(np.stack([examples[i] for i in batch])))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        bar.set_postfix(loss=np.mean(losses))
        parser.save(out)
    return {"sentences": len(real), "loss": float(np.mean(losses)), "seconds": time.process_time() - started}


def _untrained(parses: list[Parse]) -> Parser:
    features: Counter[str] = Counter()
    for word, count in Counter(word.lower() for parse in parses for word in parse.words).items():
        features.update(dict.fromkeys(word_features(word)[1], count))
    parser = Parser(
        [CAPITAL, VERB, *sorted(name for name, count in features.items() if count >= COMMON)],
        sorted({tag for parse in parses for tag in parse.tags}),
        sorted({relation for parse in parses for relation in parse.relations}),
    )
    vectors = normalize(torch.stack(list(word_vectors().values())))
    vectors -= vectors.mean(0)
    vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -VECTOR:]
    parser.vectors[1:] = (32 * vectors / vectors.std()).round().clamp(-127, 127)
    return parser


def _example(parser: Parser, parse: Parse) -> np.ndarray:
    """[W, 1 + F + 3]: the parser's input with every verb marked, then the tag, head and relation."""
    verbs = {i for i, tag in enumerate(parse.tags) if tag.startswith("VB")}
    tags = map(parser.names["tags"].index, parse.tags)
    relations = map(parser.names["relations"].index, parse.relations)
    rows = zip(parser.encode((parse.words, verbs)), tags, parse.heads, relations, strict=True)
    return np.array([[*ids, *targets] for ids, *targets in rows])


def _loss(parser: Parser, batch: Tensor) -> Tensor:
    ids, (tags, heads, relations) = batch[..., :-3], batch[..., -3:].unbind(-1)
    draws = torch.rand(ids.shape[:2])
    ids[..., 0] *= draws > 0.03  # as for a word never seen
    ids[..., 1] *= draws > 0.15  # as for a rare word
    ids[..., -1] *= (torch.rand(len(ids), 1) < 0.15) & (draws < 0.9)  # verbs are seldom given
    tag_logits, head_logits, states = parser(ids)
    pairs = (tag_logits, tags), (head_logits, heads), (parser.relate(states, heads), relations)
    losses = [
        cross_entropy(logits.flatten(0, 1), wanted.flatten(), reduction="sum") for logits, wanted in pairs
    ]
    return torch.stack(losses).sum() / BATCH
