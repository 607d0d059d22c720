"""A parsed text: words with Penn Treebank tags, joined by the dependency relations that spaCy uses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vog.language.dictionary import dictionary


class Parse(NamedTuple):
    """One sentence. The root is its own head."""

    words: list[str]
    tags: list[str]
    heads: list[int]
    relations: list[str]


@dataclass(eq=False, repr=False, slots=True)
class Word:
    tree: list[Word]  # all words of the text, which may hold several sentences
    index: int
    lower: str
    tag: str
    relation: str
    lemma: str
    head: Word = field(init=False)
    children: list[Word] = field(default_factory=list)

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB")

    @property
    def is_noun(self) -> bool:
        return self.tag.startswith("NN")

    @property
    def is_punctuation(self) -> bool:
        return not any(letter.isalnum() or letter in "$#%@" for letter in self.lower)

    @property
    def kind(self) -> str | None:
        """people, animals, clothing or bodyparts."""
        return None if self.is_verb else dictionary().kinds.get(self.lemma)

    @property
    def first(self) -> Word:
        """Of this word and all that depend on it."""
        word = self
        while word.children and word.children[0].index < word.index:
            word = word.children[0]
        return word

    @property
    def last(self) -> Word:
        word = self
        while word.children and word.children[-1].index > word.index:
            word = word.children[-1]
        return word

    def beside(self, step: int) -> Word | None:
        return self.tree[self.index + step] if 0 <= self.index + step < len(self.tree) else None

    def dependents(self, *relations: str) -> list[Word]:
        return [child for child in self.children if child.relation in relations]

    def child(self, *relations: str) -> Word | None:
        return next((child for child in self.children if child.relation in relations), None)

    def ancestors(self) -> Iterator[Word]:
        word = self
        while word.head is not word:
            yield (word := word.head)

    def attach(self, head: Word, relation: str) -> None:
        if self.head is not self:
            self.head.children.remove(self)
        self.head, self.relation = head, relation
        if head is not self:
            head.children = sorted([*head.children, self], key=lambda child: child.index)


def grow(parses: list[Parse]) -> list[Word]:
    """The words of consecutive sentences."""
    tree: list[Word] = []
    lemma = dictionary().lemma
    for parse in parses:
        start = len(tree)
        for text, tag, relation in zip(parse.words, parse.tags, parse.relations, strict=True):
            tree.append(Word(tree, len(tree), text.lower(), tag, relation, lemma(text.lower(), tag)))
        for word, head in zip(tree[start:], parse.heads, strict=True):
            word.head = tree[start + head]
            if word.head is not word:
                word.head.children.append(word)
    return tree


def top(words: list[Word]) -> Word:
    """The word of a stretch from which most of it hangs."""
    inside = range(words[0].index, words[-1].index + 1)
    tops = [word for word in words if word.head is word or word.head.index not in inside]
    return min(tops, key=lambda word: (word.is_punctuation, sum(1 for _ in word.ancestors())))
