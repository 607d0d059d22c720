"""Sentences for the parser to learn from, and their trees from spaCy's largest English model."""

import json
import random
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from vog import documents, progress
from vog.errors import UserError
from vog.language.propbank import read_examples
from vog.language.words import CLITIC, tokenize
from vog.perception.products import product

TEACHER = "en_core_web_trf"
LONGEST = 60  # words
NOVELTY = 0.3  # the share of a sentence's pairs of words that no earlier choice may hold
CHUNK = 1000  # sentences, after each of which the cache is written

Words = tuple[str, ...]


def choose(sentences: Iterable[Sequence[str]], budget: int) -> list[Words]:
    """Sentences of `budget` words in all. Captions repeat themselves, so each must bring something new."""
    shuffled = sorted({tuple(words) for words in sentences if 1 < len(words) <= LONGEST})
    random.Random(0).shuffle(shuffled)
    chosen, seen = [], set[tuple[str, str]]()
    for words in shuffled:
        pairs = set(pairwise(word.lower() for word in words))
        if len(pairs - seen) >= NOVELTY * len(pairs) and (budget := budget - len(words)) >= 0:
            chosen.append(words)
            seen |= pairs
    return chosen


def read_corpora(flickr: str, activitynet: str, propbank: str) -> dict[str, list[Words]]:
    photos = (record["sentence"] for _, record in documents.read_jsonl(flickr))
    videos = (text for video in documents.read_json(activitynet).values() for text in video["sentences"])
    return {
        "flickr": choose(map(tokenize, photos), 110_000),
        "activitynet": choose(map(tokenize, videos), 60_000),
        "propbank": choose((example.words for example in read_examples(propbank)), 200_000),
    }


def teach(sentences: Sequence[Words], cache: Path) -> dict[Words, dict[str, list]]:
    """The `words`, `tags`, `heads` and `relations` of each. Only those not in the cache are parsed."""
    records = [record for _, record in documents.read_jsonl(str(cache))] if cache.exists() else []
    trees = {tuple(record["words"]): record for record in records}
    if missing := [words for words in dict.fromkeys(sentences) if words not in trees]:
        parse = _teacher()
        for start in progress.bar(range(0, len(missing), CHUNK), desc="teacher", unit="chunk"):
            records = parse(sorted(missing[start : start + CHUNK], key=len))
            with cache.open("a", encoding="utf-8") as file:
                file.write("".join(json.dumps(record) + "\n" for record in records))
            trees |= {tuple(record["words"]): record for record in records}
    return trees


def load_spacy(**options: Any) -> Any:
    try:
        import spacy

        return spacy.load(TEACHER, **options)
    except ImportError, OSError:
        raise UserError(f"The teacher is missing. Install spacy, then: spacy download {TEACHER}") from None


def _teacher() -> Callable[[list[Words]], list[dict[str, list]]]:
    pipeline = load_spacy(exclude=["ner", "lemmatizer", "attribute_ruler"])
    from spacy.tokens import Doc

    [shim] = [shim for node in pipeline.get_pipe("transformer").model.walk() for shim in node.shims]
    for layer in shim._model.requires_grad_(False).modules():
        if isinstance(layer, torch.nn.Linear):  # in 8 bits, for a fraction of the time
            spiky = layer.in_features > layer.out_features
            layer.forward = product(layer.weight, layer.bias, layer.weight.device, True, spiky)  # type: ignore[method-assign,assignment]

    def parse(sentences: list[Words]) -> list[dict[str, list]]:
        docs = (
            Doc(
                pipeline.vocab,
                list(words),
                [a != "-" and not CLITIC.fullmatch(b) for a, b in pairwise(words)] + [False],
            )
            for words in sentences
        )
        return [
            {
                "words": [token.text for token in doc],
                "tags": [token.tag_ for token in doc],
                "heads": [token.head.i for token in doc],
                "relations": [token.dep_ for token in doc],
            }
            for doc in pipeline.pipe(docs, batch_size=32)
        ]

    return parse
