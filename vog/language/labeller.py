"""Sentences in, readings out. Labellers differ only in how they find a verb's arguments."""

import os
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from vog import documents, files
from vog.errors import UserError
from vog.language import lexicon, rules
from vog.language.bio import VERB_ROLES, Argument, arguments, check_tags
from vog.language.clauses import Clause, Reading, Span
from vog.language.dictionary import dictionary
from vog.language.propbank import Example, check_words
from vog.language.repairs import repair
from vog.language.things import Things
from vog.language.tree import Word, grow
from vog.language.words import offsets, sentence_starts, tokenize
from vog.language.written import read_written

MAX_CHARACTERS = 2000


def check_sentence(sentence: str) -> None:
    """Refuses what `parse` would refuse, so that a reader of many sentences can name the line."""
    if len(sentence) > MAX_CHARACTERS:
        raise UserError(
            f"A sentence has {len(sentence)} characters; the limit is {MAX_CHARACTERS}. Split it."
        )
    if re.search("[\ud800-\udfff]", sentence):
        raise UserError(f"The sentence {sentence!r} is not valid Unicode. Give it as UTF-8.")
    text = read_written(sentence)[0]
    if not any(map(str.isalnum, text)):
        raise UserError(f"The sentence {sentence!r} is empty. Describe what to find: 'a man throws a ball'.")
    if not dictionary().is_english(tokenize(text)):
        raise UserError(f"The sentence {sentence!r} does not seem to be English. Only English is read.")


class Unparsed(NamedTuple):
    words: list[str]
    starts: list[int]  # of the stretches that are parsed apart
    verbs: list[int] | None  # if they are known without a parse


class Labeller:
    """Rules over a dependency parse."""

    def parse(self, sentences: Sequence[str]) -> list[Reading]:
        """The things and clauses of each sentence."""
        for sentence in sentences:
            check_sentence(sentence)
        written = [read_written(sentence) for sentence in sentences]
        inputs = [_cut_at_roles(text, roles) if roles else self.split(text) for text, roles in written]
        trees = _grow_trees(inputs)
        predicates = [
            [] if roles else _verbs(tree) if given.verbs is None else given.verbs
            for tree, given, (_, roles) in zip(trees, inputs, written, strict=True)
        ]
        tagged = iter(self.tag([given.words for given in inputs], trees, predicates))
        readings = []
        for sentence, (text, roles), given, tree, verbs in zip(
            sentences, written, inputs, trees, predicates, strict=True
        ):
            things = Things(text, tree, offsets(text, given.words))
            if roles:
                spans = [Argument(role, *_covering(things.places, start, end)) for role, start, end in roles]
                clauses = [_clause(things, tree[given.verbs[0]] if given.verbs else None, spans)]
            else:
                found = {tree[verb]: next(tagged) for verb in verbs}
                parts = (tree[start:end] for start, end in pairwise([*given.starts, len(tree)]))
                clauses = [clause for part in parts for clause in _choose(things, part, found)]
            readings.append(Reading(sentence, things.describe(), tuple(clauses)))
        return readings

    def label(self, sentences: Sequence[str]) -> list[list[Clause]]:
        """At least one clause for each sentence."""
        return [list(reading.clauses) for reading in self.parse(sentences)]

    def predict(self, examples: Sequence[Example]) -> list[list[Argument]]:
        """The arguments of given predicates in given words."""
        trees = _grow_trees([Unparsed(example.words, [0], example.predicates) for example in examples])
        return self.tag([one.words for one in examples], trees, [one.predicates for one in examples])

    def split(self, sentence: str) -> Unparsed:
        words = tokenize(sentence)
        return Unparsed(words, sentence_starts(words), None)

    def tag(
        self, texts: list[list[str]], trees: list[list[Word]], predicates: list[list[int]]
    ) -> list[list[Argument]]:
        """The arguments of each predicate of each text, in one flat list."""
        return [
            rules.arguments(tree[i]) for tree, verbs in zip(trees, predicates, strict=True) for i in verbs
        ]


class TrainedLabeller(Labeller):
    """A folder that `vog roles train` saved. The parser still finds the verbs, heads and lemmas."""

    def __init__(self, url: str) -> None:
        from vog.language.tagger import Tagger

        self.tagger = Tagger.load(url)

    def tag(
        self, texts: list[list[str]], trees: list[list[Word]], predicates: list[list[int]]
    ) -> list[list[Argument]]:
        return self.tagger.tag(texts, predicates)


class SavedLabeller(Labeller):
    """The output of `allennlp predict`: a line of {words, verbs: [{tags}]} for each sentence."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.saved: dict[str, tuple[list[str], dict[int, list[Argument]]]] = {}
        for line, record in documents.read_jsonl(url):
            try:
                words, verbs = check_words(record.get("words")), record.get("verbs")
                if not isinstance(verbs, list) or not all(isinstance(verb, dict) for verb in verbs):
                    raise ValueError("`verbs` must be a list of {tags}")
                for verb in verbs:
                    check_tags(verb.get("tags"), len(words))
            except ValueError as error:
                raise UserError(f"{url}, line {line} is not an AllenNLP prediction: {error}.") from None
            kept = [i for i, word in enumerate(words) if word.strip()]
            frames = [[verb["tags"][i] for i in kept] for verb in verbs]
            words = ["".join(words[i].split()) for i in kept]
            self.saved["".join(words)] = words, {t.index("B-V"): arguments(t) for t in frames if "B-V" in t}

    def _find(self, sentence: str) -> tuple[list[str], dict[int, list[Argument]]]:
        if (key := "".join(sentence.split())) not in self.saved:
            raise UserError(
                f"{self.url} has no prediction for {sentence!r}. Add it, or use --labeller rules."
            )
        return self.saved[key]

    def split(self, sentence: str) -> Unparsed:
        words, frames = self._find(sentence)
        return Unparsed(words, [0], list(frames))

    def tag(
        self, texts: list[list[str]], trees: list[list[Word]], predicates: list[list[int]]
    ) -> list[list[Argument]]:
        pairs = zip(texts, predicates, strict=True)
        return [self._find(" ".join(words))[1].get(i, []) for words, verbs in pairs for i in verbs]


@cache
def load_labeller(name: str | os.PathLike[str] = "rules") -> Labeller:
    """`rules`, a folder from `vog roles train`, or a file of AllenNLP's predictions. Once per process."""
    if name == "rules":
        return Labeller()
    name = os.fspath(name)
    if name.endswith((".json", ".jsonl", ".gz")):
        return SavedLabeller(name)
    if not files.exists(files.join(name, "tagger.json")):
        raise UserError(
            f"--labeller {name} is not a labeller. Give `rules`, a folder that `vog roles train` "
            "finished, or a .jsonl file of AllenNLP's predictions."
        )
    return TrainedLabeller(name)


def _grow_trees(inputs: list[Unparsed]) -> list[list[Word]]:
    from vog.language.parser import LONGEST, shipped_parser

    stretches, counts = [], []
    for words, starts, verbs in inputs:
        edges = [i for start, end in pairwise([*starts, len(words)]) for i in range(start, end, LONGEST)]
        counts.append(len(edges))
        for start, end in pairwise([*edges, len(words)]):
            stretches.append((words[start:end], [i - start for i in verbs or () if start <= i < end]))
    parses = iter(shipped_parser().parse(stretches))
    trees = [grow([next(parses) for _ in range(count)]) for count in counts]
    for tree in trees:
        repair(tree)
    return trees


def _cut_at_roles(text: str, roles: list[tuple[str, int, int]]) -> Unparsed:
    """Each written role is parsed alone, so that no phrase reaches across a bracket."""
    words = tokenize(text)
    spans = [(role, *_covering(offsets(text, words), start, end)) for role, start, end in roles]
    starts = sorted({0, *(edge for _, *edges in spans for edge in edges)} - {len(words)})
    return Unparsed(words, starts, [start for role, start, _ in spans if role == "V"])


def _covering(places: list[tuple[int, int]], start: int, end: int) -> tuple[int, int]:
    """The words that overlap a span of characters."""
    inside = [i for i, (left, right) in enumerate(places) if left < end and start < right]
    return inside[0], inside[-1] + 1


def _verbs(tree: list[Word]) -> list[int]:
    return [word.index for word in tree if word.is_verb and word.relation not in ("amod", "compound")]


def _choose(things: Things, sentence: list[Word], tagged: dict[Word, list[Argument]]) -> list[Clause]:
    """The paper's filter. If it leaves nothing: the verbs that it removed, or else the noun phrase."""
    verbs = [verb for verb in sentence if any(span.role not in VERB_ROLES for span in tagged.get(verb, ()))]
    if kept := [verb for verb in verbs if verb.lemma not in lexicon.UNINFORMATIVE]:
        return [_clause(things, verb, tagged[verb]) for verb in kept]
    if verbs:
        return [_clause(things, verb, tagged[verb], fallback=True) for verb in verbs]
    words = [word.index for word in sentence if any(map(str.isalnum, word.lower))]
    return (
        [_clause(things, None, [Argument("ARG0", words[0], words[-1] + 1)], fallback=True)] if words else []
    )


def _clause(things: Things, verb: Word | None, found: list[Argument], fallback: bool = False) -> Clause:
    text, places = things.text, things.places
    spans = []
    for role, first, last in sorted(found, key=lambda argument: argument.start):
        start, end = places[first][0], places[last - 1][1]
        words = tuple(text[left:right] for left, right in places[first:last])
        noun, named = (None, []) if role in VERB_ROLES else things.named(first, last, needed=verb is None)
        head, head_start = ("", start) if noun is None else (noun.lemma, places[noun.index][0])
        spans.append(Span(role, start, end, text[start:end], words, head, head_start, tuple(named)))
    return Clause("" if verb is None else verb.lemma, tuple(spans), fallback)
