"""Where a text's base noun phrases begin and end. They are cut as Flickr30k Entities cuts them."""

from dataclasses import dataclass

from vog.language import lexicon
from vog.language.tree import Word
from vog.language.words import SENTENCE_ENDS

NOMINAL = ("nsubj", "nsubjpass", "dobj", "pobj", "attr", "dative")
MODIFIERS = ("compound", "amod", "nummod", "nmod", "quantmod")
DETERMINERS = ("det", "predet", "poss")
WORD_CLASSES = ("NN", "JJ", "CD", "DT", "FW", "VBG", "VBN")  # of what can head a phrase


@dataclass(eq=False)
class Phrase:
    word: Word  # its head in the tree: "group" in "a group of men"
    noun: Word  # what it is about: "men"
    start: int  # in words, half-open
    end: int


def find_phrases(tree: list[Word]) -> list[Phrase]:
    """In text order. Only a possessor lies inside another phrase. Pronouns are left out."""
    phrases: list[Phrase] = []
    for word in tree:
        if _heads_phrase(word) and not (phrases and word.index < phrases[-1].end):
            phrase = _phrase(word)
            earlier = [other.end for other in phrases if other.word.relation != "poss"]
            phrase.start = max([phrase.start, *earlier[-1:]])
            phrases.append(phrase)
    return sorted(phrases, key=lambda phrase: (phrase.start, phrase.end))


def of_object(noun: Word) -> Word | None:
    after = noun.beside(1)
    return after.child("pobj") if after and after.lower == "of" else None


def region(noun: Word) -> str | None:
    """The part of the picture that "on the left" or "in the middle of the frame" names."""
    named = [word for word in (*noun.dependents(*MODIFIERS), noun) if word.lower in lexicon.REGIONS]
    if (
        not named
        or noun.relation != "pobj"
        or (named[-1] is not noun and noun.lower not in ("side", "corner"))
    ):
        return None
    whole, determiner = of_object(noun), noun.child(*DETERMINERS)
    if (whole and whole.lemma not in lexicon.PICTURE) or (determiner and determiner.lower != "the"):
        return None
    if noun.lower in ("top", "bottom") and (noun.head.lower in ("in", "with") or not determiner):
        return None  # a garment, or "on top"
    sides = [word for word in named if word.lower in ("left", "right")]
    return lexicon.REGIONS[(sides or named)[-1].lower]


def is_relational(noun: Word) -> bool:
    """Part of a preposition, as in "in front of", "on top of" and "to the left of"."""
    if noun.relation != "pobj":
        return False
    if noun.lower in ("left", "right"):
        return True
    return noun.lower in ("front", "top", "back") and noun.first is noun


def is_reciprocal(word: Word) -> bool:
    pairs = (("each", "other"), ("one", "another"))
    before, after = (other.lower if other else "" for other in (word.beside(-1), word.beside(1)))
    return (before, word.lower) in pairs or (word.lower, after) in pairs


def _is_asked_for(word: Word) -> bool:
    """As in "Who holds the cup?" and "To whom does she wave?"."""
    before = (word.head if word.relation == "pobj" and word.head is word.beside(-1) else word).beside(-1)
    opens = before is None or before.lower in SENTENCE_ENDS
    return opens and word.lower in lexicon.QUESTIONS and word.relation != "det"


def _heads_phrase(word: Word) -> bool:
    if _is_asked_for(word):
        return True
    if not word.tag.startswith(WORD_CLASSES) or word.is_punctuation or word.lower in lexicon.PRONOUNS:
        return False
    if word.lower in lexicon.RELATIVE_PRONOUNS or is_reciprocal(word) or is_relational(word) or region(word):
        return False
    first = word
    while first.relation == "conj" and not first.child("det"):
        first = first.head
    above = first.head
    if word.relation == "pobj" and above.lower == "of" and region(above.head):
        return False
    if first.relation in MODIFIERS and above.index > word.index:
        return above.is_verb and first.relation == "nmod"
    if word.relation == "poss":  # "a children's slide" has no children
        return not above.child("det") and word.last.index < above.index
    if word.is_noun:
        return word.relation != "npadvmod" or above.is_verb or above.index < word.index
    if word.is_verb:
        return bool(word.child("det"))
    if word.relation == "conj" and not word.child("det") and word.tag.startswith("JJ"):
        return False  # "in red and yellow" is one thing
    stands_alone = first.relation in (*NOMINAL, "ROOT", "appos") or (first is not word and first.is_noun)
    return stands_alone or (word.relation in ("amod", "pcomp") and above.tag == "IN")


def _phrase(word: Word) -> Phrase:
    before = [child for child in word.dependents(*MODIFIERS, *DETERMINERS) if child.index < word.index]
    start = before[0].first.index if before else word.index
    while word.tree[start].is_punctuation and start < word.index:
        start += 1
    noun = last = word
    while (inner := of_object(last)) and inner.index > last.index and _heads_phrase(inner):
        if noun is last and (noun.lemma in lexicon.PARTITIVES or not noun.is_noun):
            noun = inner
        last = inner
    end = last.index + 1
    for child in last.children:
        hyphenated = child.index == end + 1 and word.tree[end].lower == "-" and child.relation != "conj"
        colour = child.relation == "conj" and child.lower in lexicon.COLOURS and last.lower in lexicon.COLOURS
        colour = colour and child.first is child
        if child.index >= end and (hyphenated or colour or (child.index, child.relation) == (end, "nummod")):
            end = child.index + 1
    return Phrase(word, noun, start, end)
