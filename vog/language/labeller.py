"""Sentences in, frames out. Labellers differ only in how they find a predicate's arguments."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from spacy.tokens import Doc, Token

from vog import documents, files
from vog.errors import UserError
from vog.language import lexicon, rules
from vog.language.bio import VERB_ROLES, Argument, arguments, check_tags
from vog.language.frames import Frame, Span
from vog.language.parse import from_words, is_verb, lemma, offsets, parse, tokenize
from vog.language.propbank import Example, check_words
from vog.language.written import read_written

MAX_CHARACTERS = 2000


def check_sentence(sentence: str) -> None:
    """Refuses what `label` would refuse, so that a reader of many sentences can name the line."""
    if len(sentence) > MAX_CHARACTERS:
        raise UserError(
            f"A sentence has {len(sentence)} characters; the limit is {MAX_CHARACTERS}. Split it."
        )
    if re.search("[\ud800-\udfff]", sentence):
        raise UserError(f"The sentence {sentence!r} is not valid Unicode. Give it as UTF-8.")
    if not any(letter.isalnum() for letter in read_written(sentence)[0]):
        raise UserError(f"The sentence {sentence!r} is empty. Describe what to find: 'a man throws a ball'.")


class Labeller:
    """Rules over spaCy's parse."""

    def label(self, sentences: Sequence[str]) -> list[list[Frame]]:
        """At least one frame for each sentence."""
        for sentence in sentences:
            check_sentence(sentence)
        written = [read_written(sentence) for sentence in sentences]
        read = [_read_marked(text, roles) if roles else self.read(text) for text, roles in written]
        docs = parse([doc for doc, _ in read], [verbs for _, verbs in read])
        predicates = [
            [] if roles else [verb for verb in _verbs(doc) if known is None] + (known or [])
            for doc, (_, known), (_, roles) in zip(docs, read, written, strict=True)
        ]
        tagged = iter(self.tag(docs, predicates))
        labelled = []
        for (text, roles), doc, verbs in zip(written, docs, predicates, strict=True):
            if roles:
                spans = [Argument(role, *_covering(text, doc, start, end)) for role, start, end in roles]
                verb = next((span.start for span in spans if span.role == "V"), None)
                labelled.append([_frame(text, doc, verb, spans)])
            else:
                found = {verb: next(tagged) for verb in verbs}
                labelled.append([frame for part in _parts(doc) for frame in _choose(text, doc, part, found)])
        return labelled

    def predict(self, examples: Sequence[Example]) -> list[list[Argument]]:
        """The arguments of given predicates in given words."""
        predicates = [example.predicates for example in examples]
        return self.tag(parse([from_words(example.words) for example in examples], predicates), predicates)

    def read(self, sentence: str) -> tuple[Doc, list[int] | None]:
        """The words, and the verbs if they are known without a parse."""
        return tokenize(sentence), None

    def tag(self, docs: Sequence[Doc], predicates: Sequence[Sequence[int]]) -> list[list[Argument]]:
        return [rules.arguments(doc[i]) for doc, verbs in zip(docs, predicates, strict=True) for i in verbs]


class TrainedLabeller(Labeller):
    """A folder that `vog roles train` saved. spaCy still finds the verbs, heads and lemmas."""

    def __init__(self, url: str) -> None:
        from vog.language.tagger import Tagger

        self.tagger = Tagger.load(url)

    def tag(self, docs: Sequence[Doc], predicates: Sequence[Sequence[int]]) -> list[list[Argument]]:
        return self.tagger.tag([[token.text for token in doc] for doc in docs], predicates)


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

    def read(self, sentence: str) -> tuple[Doc, list[int] | None]:
        words, frames = self._find(sentence)
        return from_words(words), list(frames)

    def tag(self, docs: Sequence[Doc], predicates: Sequence[Sequence[int]]) -> list[list[Argument]]:
        pairs = zip(docs, predicates, strict=True)
        return [self._find(doc.text)[1].get(i, []) for doc, verbs in pairs for i in verbs]


@cache
def load_labeller(name: str = "rules") -> Labeller:
    """`rules`, a folder from `vog roles train`, or a file of AllenNLP's predictions. Once per process."""
    if name == "rules":
        return Labeller()
    if name.endswith((".json", ".jsonl", ".gz")):
        return SavedLabeller(name)
    if not files.exists(files.join(name, "tagger.json")):
        raise UserError(
            f"--labeller {name} is not a labeller. Give `rules`, a folder that `vog roles train` "
            "finished, or a .jsonl file of AllenNLP's predictions."
        )
    return TrainedLabeller(name)


def _read_marked(text: str, roles: list[tuple[str, int, int]]) -> tuple[Doc, list[int] | None]:
    doc = tokenize(text)
    return doc, [_covering(text, doc, start, end)[0] for role, start, end in roles if role == "V"]


def _covering(text: str, doc: Doc, start: int, end: int) -> tuple[int, int]:
    """The words that overlap a span of characters."""
    places = offsets(text, (token.text for token in doc))
    inside = [i for i, (left, right) in enumerate(places) if left < end and start < right]
    return inside[0], inside[-1] + 1


def _verbs(doc: Doc) -> list[int]:
    return [token.i for token in doc if is_verb(token) and token.dep_ not in ("amod", "compound")]


def _parts(doc: Doc) -> list[range]:
    """The words of each sentence. spaCy's own boundaries count only after a full stop."""
    starts = [0, *(s.start for s in doc.sents if s.start and doc[s.start - 1].text in (".", "!", "?"))]
    parts = [range(start, end) for start, end in pairwise([*starts, len(doc)])]
    return [part for part in parts if any(map(str.isalnum, doc[part.start : part.stop].text))]


def _choose(text: str, doc: Doc, part: range, tagged: dict[int, list[Argument]]) -> list[Frame]:
    """The paper's filter. If it leaves nothing: the verbs that it removed, or else the noun phrase."""
    verbs = [
        verb
        for verb, spans in tagged.items()
        if verb in part and any(span.role not in VERB_ROLES for span in spans)
    ]
    if kept := [verb for verb in verbs if lemma(doc[verb]) not in lexicon.UNINFORMATIVE]:
        return [_frame(text, doc, verb, tagged[verb]) for verb in kept]
    if verbs:
        return [_frame(text, doc, verb, tagged[verb], fallback=True) for verb in verbs]
    words = [i for i in part if any(map(str.isalnum, doc[i].text))]
    return [_frame(text, doc, None, [Argument("ARG0", words[0], words[-1] + 1)], fallback=True)]


def _frame(text: str, doc: Doc, verb: int | None, found: list[Argument], fallback: bool = False) -> Frame:
    places = offsets(text, (token.text for token in doc))
    spans = []
    for role, first, last in sorted(found, key=lambda argument: argument.start):
        start, end = places[first][0], places[last - 1][1]
        words = tuple(text[left:right] for left, right in places[first:last])
        head = None if role in VERB_ROLES else _head_noun(rules.wearer(doc[first:last].root, first), last)
        if head is None and verb is None:  # all that there is to look for
            head = doc[first:last].root
        noun, place = ("", start) if head is None else (lemma(head), places[head.i][0])
        spans.append(Span(role, start, end, text[start:end], words, noun, place))
    return Frame("" if verb is None else lemma(doc[verb]), tuple(spans), fallback)


def _head_noun(token: Token, end: int) -> Token | None:
    """What a phrase is about: "table" for "on top of the table", "people" for "a group of people"."""
    rights = [child for child in token.rights if child.i < end]
    if token.pos_ in ("NOUN", "PROPN", "PRON", "NUM") or token.dep_ in ("nsubj", "dobj", "pobj"):
        if lemma(token) in lexicon.PARTITIVES:
            return next((_head_noun(child, end) for child in rights if child.lower_ == "of"), None) or token
        return token
    inner = [child for child in rights if child.dep_ in ("pobj", "prep") and not is_verb(token)]
    return _head_noun(inner[0], end) if inner else None
