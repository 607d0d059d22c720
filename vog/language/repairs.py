"""Mends attachments that grammar allows and the kinds of the nouns rule out."""

from vog.language import lexicon
from vog.language.tree import Word

ALIVE = ("people", "animals")


def repair(tree: list[Word]) -> None:
    for word in tree:
        if word.lower == "in" and word.relation == "prep" and word.head.is_verb:
            _dress(word)
    for word in tree:
        if word.is_verb and word.relation in ("acl", "relcl"):
            _hoist(word)


def _is_worn(noun: Word) -> bool:
    return noun.kind == "clothing" or noun.lemma in lexicon.COLOURS


def _dress(preposition: Word) -> None:
    """ "Pushes a person in black" names no place."""
    worn, wearer = preposition.child("pobj"), preposition.beside(-1)
    if wearer and wearer.lower == ",":  # "a man, in a hat, jumps"
        wearer = wearer.beside(-1)
    if worn and wearer and _is_worn(worn) and wearer.kind in ALIVE:
        above = list(wearer.ancestors())
        if preposition.head in above and preposition not in above:
            preposition.attach(wearer, "prep")


def _hoist(verb: Word) -> None:
    """In "a man in a red shirt throwing a ball", it is not the shirt that throws."""
    noun = verb.head
    has_it = noun.kind == "bodyparts" and verb.child("dobj") and not noun.child("poss")
    if not (_is_worn(noun) or has_it) or (verb.tag == "VBN" and not verb.child("aux")):
        return
    for owner in noun.ancestors():
        if owner.kind in ALIVE:
            if owner.index < verb.index:
                verb.attach(owner, verb.relation)
            return
        if owner.is_verb and owner.relation != "acl":
            return
