"""What is known of English words outside any sentence: their lemmas, and what kind of thing a noun names."""

import gzip
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

MODEL = Path(__file__).parent / "model"
DICTIONARY = "dictionary.json.gz"
CONTRACTIONS = {"'s": "be", "'m": "be", "'re": "be", "s": "be", "m": "be", "re": "be", "'ve": "have"}


def unaccented(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))


class Dictionary:
    def __init__(self, tables: dict) -> None:
        # These three are WordNet's, by part of speech: noun, verb, adj or adv.
        self.lemmas = {part: frozenset(words.split()) for part, words in tables["lemmas"].items()}
        self.irregular: dict[str, dict[str, str]] = tables["irregular"]
        self.endings: dict[str, list[list[str]]] = tables["endings"]
        self.kinds = {word: kind for kind, words in tables["kinds"].items() for word in words.split()}
        self.vocabulary = {word: i for i, word in enumerate(tables["vocabulary"].split(), 1)}  # 0: unknown
        self.foreign = frozenset(tables["foreign"].split())  # the commonest words of other languages

    def _stems(self, word: str, part: str) -> Iterator[str]:
        """The likeliest first: "hoping" lost an e, or its p would be doubled, and "singing" did not."""
        stems = [word.removesuffix(old) + new for old, new in self.endings[part] if word.endswith(old)]
        keeps_e = not word.endswith(("ing", "ed")) or re.search("[^aeiou][aeiou][^aeiouwxy](ing|ed)$", word)
        return iter(stems if keeps_e else stems[::-1])

    def inflected_from(self, word: str, part: str) -> str | None:
        """The lemma of that part of speech of which the word is another form."""
        stems = (stem for stem in self._stems(word, part) if stem in self.lemmas[part] and stem != word)
        return self.irregular[part].get(word) or next(stems, None)

    def lemma(self, word: str, tag: str) -> str:
        if tag.startswith("VB") and word in CONTRACTIONS:
            return CONTRACTIONS[word]
        if not tag.startswith(("VB", "NNS", "NNPS")):
            return word
        part = "verb" if tag.startswith("VB") else "noun"
        is_lemma = word in self.lemmas[part]
        if is_lemma and tag in ("VB", "VBP"):
            return word
        return self.inflected_from(word, part) or (word if is_lemma else next(self._stems(word, part), word))

    def knows(self, word: str) -> bool:
        return word in self.vocabulary or any(
            word in lemmas or self.inflected_from(word, part) for part, lemmas in self.lemmas.items()
        )

    def is_english(self, words: Sequence[str]) -> bool:
        """Unknown words alone may be names or slips: it takes another script or language's words as well."""
        words = [word.lower() for word in words if word[0].isalpha()]
        letters = "".join(words)
        if 2 * sum(unicodedata.name(c, "").startswith("LATIN") for c in letters) < len(letters):
            return False
        foreign = sum(word in self.foreign for word in words)
        known = sum(word not in self.foreign and self.knows(unaccented(word)) for word in words)
        return 2 * known >= len(words) or not (foreign or len(words) >= 3 + 2 * known)


@cache
def dictionary() -> Dictionary:
    return Dictionary(json.loads(gzip.decompress((MODEL / DICTIONARY).read_bytes())))
