"""Builds the dictionary, and the word vectors that the parser starts from."""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from vog import documents
from vog.language.dictionary import DICTIONARY, Dictionary
from vog.language.distil.teacher import Words, load_spacy

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PARTS = ("noun", "verb", "adj", "adv")
KINDS = ("people", "animals", "clothing", "bodyparts")
LANGUAGES = "ca cs da de es fi fr hr hu id it nb nl pl pt ro sv tl tr vi"
SURE = 0.7  # a noun that Flickr lacks gets a kind at this probability


def word_vectors() -> dict[str, Tensor]:
    """The encoder's input embedding of each whole word that it has."""
    pieces = Path(hf_hub_download(ENCODER, "vocab.txt")).read_text(encoding="utf-8").splitlines()
    with safe_open(hf_hub_download(ENCODER, "model.safetensors"), "pt") as weights:
        vectors = weights.get_tensor("embeddings.word_embeddings.weight")
    return {
        piece: vector
        for piece, vector in zip(pieces, vectors, strict=True)
        if piece.isascii() and (len(piece) == 1 or piece.isalpha() or (piece.isdigit() and len(piece) < 3))
    }


def write_dictionary(flickr: str, english: Iterable[Words], out: Path) -> None:
    pipeline = load_spacy(exclude=["transformer", "tagger", "parser", "ner"])
    index, irregular, endings = map(
        pipeline.get_pipe("lemmatizer").lookups.get_table, ("lemma_index", "lemma_exc", "lemma_rules")
    )
    vectors = word_vectors()
    counts = Counter(word.lower() for words in english for word in words)
    foreign = {
        word
        for language in LANGUAGES.split()
        for word in import_module(f"spacy.lang.{language}.stop_words").STOP_WORDS
        if word.isalpha() and counts[word] < (10 if len(word) < 4 else 1)
    }
    tables = {
        "lemmas": {part: " ".join(sorted(filter(str.isalpha, index[part]))) for part in PARTS},
        "irregular": {part: {form: lemmas[0] for form, lemmas in irregular[part].items()} for part in PARTS},
        "endings": {part: endings.get(part, []) for part in PARTS},
        "vocabulary": " ".join(vectors),
        "foreign": " ".join(sorted(foreign)),
        "kinds": {},
    }
    tables["kinds"] = _kinds(flickr, Dictionary(tables), vectors)
    out.mkdir(parents=True, exist_ok=True)
    (out / DICTIONARY).write_bytes(gzip.compress(json.dumps(tables, sort_keys=True).encode(), mtime=0))


def _kinds(flickr: str, dictionary: Dictionary, vectors: dict[str, Tensor]) -> dict[str, str]:
    """The nouns of each kind: by the types of Flickr's phrases, and for other nouns by a linear probe."""
    names = ["other", *KINDS]
    votes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for _, record in documents.read_jsonl(flickr):
        for phrase in record["phrases"]:
            if " of " not in phrase["text"] and "notvisual" not in phrase["types"]:
                word = phrase["text"].lower().split()[-1]
                kind = next((names.index(name) for name in phrase["types"] if name in KINDS), 0)
                votes[dictionary.lemma(word, "NNS" if word.endswith(("s", "en")) else "NN")][kind] += 1
    known = {word: counts.most_common(1)[0][0] for word, counts in votes.items()}

    examples = [word for word in known if word in vectors]
    inputs = normalize(torch.stack([vectors[word] for word in examples]))
    targets = torch.tensor([known[word] for word in examples])
    torch.manual_seed(0)
    probe = torch.nn.Linear(inputs.shape[1], len(names))
    optimizer = torch.optim.Adam(probe.parameters(), lr=0.1, weight_decay=5e-5)
    for _ in range(200):
        optimizer.zero_grad()
        cross_entropy(probe(inputs), targets).backward()
        optimizer.step()
    nouns = [word for word in vectors if word in dictionary.lemmas["noun"] and word not in known]
    chances, guesses = probe(normalize(torch.stack([vectors[word] for word in nouns]))).softmax(1).max(1)
    known |= dict(zip(nouns, (guesses * (chances > SURE)).tolist(), strict=True))
    return {name: " ".join(sorted(w for w in known if names[known[w]] == name)) for name in KINDS}
