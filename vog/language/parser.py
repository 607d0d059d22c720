"""spaCy's parse, repaired for captions."""

from collections.abc import Sequence
from functools import cache

import spacy
from spacy.language import Language
from spacy.tokens import Doc, Span, Token

from vog.errors import UserError
from vog.language.lexicon import words
from vog.language.tree import Parse
from vog.language.words import CLITIC

MODEL = "en_core_web_sm"
FINITE = ("VBZ", "VBP", "VBD", "MD")
LONGEST = 128
FORMS_OF_BE = words("'s 'm 're")
ACTORS = words(
    """man woman person people boy girl child kid baby lady guy player athlete he she they dog cat horse bird
    chef worker gymnast dancer goalkeeper soldier toddler owner driver rider singer teacher friend"""
)
CLOTHES = words(
    """shirt tshirt top jacket coat suit dress short shorts pant pants trouser trousers jean jeans skirt hat
    cap helmet uniform jersey sweater clothe clothes clothing outfit glasses shoe shoes glove gloves vest"""
)
COLOURS = words("black white red blue green yellow pink purple orange brown gray grey dark")
ING_NOUNS = words("building ceiling evening railing wedding ring king string thing wing spring")


@cache
def pipeline() -> Language:
    try:
        return spacy.load(MODEL, exclude=["ner"])
    except OSError:
        raise UserError(f"spaCy's English model is missing. Run: python -m spacy download {MODEL}") from None


def from_words(words: Sequence[str]) -> Doc:
    spaces = [not CLITIC.fullmatch(word) for word in words[1:]]
    return Doc(pipeline().vocab, list(words), [*spaces, False])


def parse(docs: Sequence[Doc], verbs: Sequence[Sequence[int] | None]) -> list[Doc]:
    """Parse, given each sentence's verbs where they are known.

    spaCy reads "man in black clapping hands" as one noun phrase. So such a sentence is parsed again with an
    unmistakable verb standing in for the real one, and that tree is laid over the real words.
    """
    parsed = list(pipeline().pipe(docs, batch_size=128))
    missed = {}
    for i, (doc, known) in enumerate(zip(parsed, verbs, strict=True)):
        if known is None:
            stand_ins = {j: _finite(doc[j]) for sentence in doc.sents for j in _hidden_verbs(sentence)}
        else:
            stand_ins = {j: _like(doc[j]) for j in known if not is_verb(doc[j])}
        if stand_ins:
            missed[i] = stand_ins
    trials = (_respell(parsed[i], stand_ins) for i, stand_ins in missed.items())
    for (i, stand_ins), trial in zip(missed.items(), pipeline().pipe(trials, batch_size=128), strict=True):
        doc = parsed[i]
        columns: list[int | str] = ["HEAD", "DEP", "TAG", "POS", "LEMMA"]
        doc.from_array(columns, trial.to_array(columns))  # type: ignore[arg-type]
        for j in stand_ins:
            doc[j].lemma_ = verb_lemma(doc[j].lower_) or doc[j].lower_
            doc[j].tag_, doc[j].pos_ = "VBG" if doc[j].lower_.endswith("ing") else "VBZ", "VERB"
    return parsed


def lemma(token: Token) -> str:
    return "be" if token.lower_ in FORMS_OF_BE and is_verb(token) else token.lemma_.lower()


def is_verb(token: Token) -> bool:
    return token.tag_.startswith("VB")


@cache
def _verb_tables() -> tuple[frozenset[str], dict[str, list[str]], list[list[str]]]:
    lookups = pipeline().get_pipe("lemmatizer").lookups  # type: ignore[attr-defined]
    index, exceptions, rules = (
        lookups.get_table(f"lemma_{name}")["verb"] for name in ("index", "exc", "rules")
    )
    return frozenset(index), exceptions, rules


def verb_lemma(word: str) -> str | None:
    """The verb of which this could be a form, in spaCy's tables."""
    index, exceptions, rules = _verb_tables()
    forms = [word.removesuffix(old) + new for old, new in rules if word.endswith(old)]
    return next((form for form in [*exceptions.get(word, ()), word, *forms] if form in index), None)


def _finite(token: Token) -> str:
    """A verb that takes an object, or one that does not."""
    return "took" if token.i + 1 < len(token.doc) and token.nbor().pos_ in ("NOUN", "DET") else "appears"


def _like(token: Token) -> str:
    forms = {"ing": "taking", "ed": "provided", "s": "takes", "": "take"}
    return next(form for ending, form in forms.items() if token.lower_.endswith(ending))


def _respell(doc: Doc, stand_ins: dict[int, str]) -> Doc:
    words = [stand_ins.get(token.i, token.text) for token in doc]
    return Doc(doc.vocab, words, [bool(token.whitespace_) for token in doc])


def _hidden_verbs(sentence: Span) -> list[int]:
    """The main verbs of a sentence in which spaCy saw no finite one."""
    imperative = sentence[0].tag_ == "VB" and lemma(sentence[0]) not in ACTORS
    if imperative or any(token.tag_ in FINITE for token in sentence):
        return []
    found = [token for token in sentence[1:] if _could_be_main_verb(token, sentence.start)]
    first = next((token for token in found if token.lower_ != "wearing"), None)
    if first is None:
        return []
    joined = [
        token.i
        for token in sentence.doc[first.i + 1 : sentence.end]
        if token.nbor(-1).lower_ in ("and", "then")
        and token.lower_.endswith("ing")
        and verb_lemma(token.lower_)
    ]
    return [first.i, *joined]


def _could_be_main_verb(token: Token, start: int) -> bool:
    doc, word, before = token.doc, token.lower_, token.nbor(-1)
    if word in ING_NOUNS | CLOTHES or not verb_lemma(word) or before.pos_ in ("ADP", "CCONJ"):
        return False
    if word.endswith("ing"):  # but not "a red boxing ring"
        opener = next((t for t in reversed(doc[start : token.i]) if t.pos_ != "ADJ"), None)
        return opener is not None and opener.tag_ not in ("DT", "PRP$", "CD", "POS", "HYPH")
    if token.pos_ not in ("NOUN", "PROPN", "VERB") or token.tag_ == "VBN":
        return False
    if token.i + 1 < len(doc) and token.nbor().tag_ in ("DT", "PRP$") and before.pos_ in ("NOUN", "PROPN"):
        return True  # "boy in blue shirt kicks a ball"
    if before.lower_ in CLOTHES and token.i + 1 < len(doc) and token.nbor().pos_ == "NOUN":
        return True  # "man in black shirt pour water"
    opener = next((t for t in reversed(doc[start : token.i]) if t.pos_ not in ("ADJ", "NOUN")), token)
    if word.endswith("s") and token.tag_ != "NN" and before.tag_ == "NN" and opener.lower_ in ("a", "an"):
        return token.dep_ != "compound"  # "a cat sleeps" cannot be a plural, but "a tall sports car" is a car
    agrees = word.endswith("s") != (before.tag_ in ("NNS", "NNPS"))
    return agrees and lemma(before) in ACTORS and verb_lemma(word) not in ACTORS


class Parser:
    def parse(self, sentences: Sequence[tuple[list[str], list[int]]]) -> list[Parse]:
        loud = [2 * sum(w[0].isupper() for w in text) > len(text) for text, _ in sentences]
        docs = [
            from_words([w.lower() if low else w for w in text])
            for (text, _), low in zip(sentences, loud, strict=True)
        ]
        return [
            Parse(text, [t.tag_ for t in doc], [t.head.i for t in doc], [t.dep_ for t in doc])
            for doc, (text, _) in zip(
                parse(docs, [verbs or None for _, verbs in sentences]), sentences, strict=True
            )
        ]


def shipped_parser() -> Parser:
    return Parser()
