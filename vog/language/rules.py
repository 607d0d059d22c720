"""PropBank roles from a dependency parse."""

from collections.abc import Iterator

from spacy.tokens import Doc, Token

from vog.language import lexicon
from vog.language.bio import Argument
from vog.language.parse import is_verb

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
COMPLEMENTS = ("dobj", "attr", "acomp", "oprd", "ccomp", "xcomp")


def arguments(verb: Token) -> list[Argument]:
    """The verb and its roles in sentence order. Where two would overlap, the first found wins."""
    found = [Argument("V", verb.i, verb.i + 1)]
    if verb.dep_ in ("aux", "auxpass"):
        return found
    for new in (*_core(verb), *_modifiers(verb)):
        repeated = new.role[3:].isdigit() and any(new.role == old.role for old in found)
        if (
            new.start < new.end
            and not repeated
            and all(new.end <= o.start or o.end <= new.start for o in found)
        ):
            found.append(new)
    return sorted(found, key=lambda argument: argument.start)


def trim(role: str, doc: Doc, start: int, end: int) -> Argument:
    while start < end and (doc[start].is_punct or doc[start].dep_ == "cc") and doc[start].text not in "$#":
        start += 1
    while (
        start < end and (doc[end - 1].is_punct or doc[end - 1].dep_ == "cc") and doc[end - 1].text not in ")%"
    ):
        end -= 1
    return Argument(role, start, end)


def _phrase(role: str, head: Token, verb: Token) -> Argument:
    """The head's subtree, cut where the verb's own clause starts if that hangs from it."""
    start, end = head.left_edge.i, head.right_edge.i + 1
    if start <= verb.i < end:
        if verb.i < head.i:
            start = verb.i + 1
        else:
            clause = [t for t in (verb, *verb.ancestors) if head.i < t.i and is_verb(t)]
            end = max(head.i + 1, min(t.left_edge.i for t in clause or [verb]))
    return trim(role, head.doc, start, end)


def _child(token: Token, *relations: str) -> Token | None:
    return next((child for child in token.children if child.dep_ in relations), None)


def _lemma(token: Token) -> str:
    return token.lemma_.lower()


def _is_passive(verb: Token) -> bool:
    if verb.tag_ not in ("VBN", "VBD") or _lemma(verb) == "be":
        return False
    if _child(verb, "auxpass", "nsubjpass", "agent"):
        return True
    if _child(verb, "aux", "nsubj", "dobj"):
        return False
    return _is_passive(verb.head) if verb.dep_ == "conj" and is_verb(verb.head) else verb.tag_ == "VBN"


def _wearer(noun: Token) -> Token:
    """In "a man in a red shirt throwing a ball", it is not the shirt that throws."""
    if _lemma(noun) in lexicon.CLOTHES:
        return next((t for t in noun.ancestors if _lemma(t) in lexicon.ACTORS), noun)
    return noun


def _subject(verb: Token) -> Token | None:
    """Its own, or the one that it shares with the word that it depends on."""
    if own := [child for child in verb.children if child.dep_ in SUBJECTS]:
        return own[-1]
    head, relation = verb.head, verb.dep_
    if relation == "amod":
        return head
    if relation in ("acl", "relcl"):
        return _wearer(head)
    if relation == "xcomp" and _lemma(head) in lexicon.OBJECT_CONTROL | lexicon.ADDRESSING - {"use"}:
        return _child(head, "dobj") or _subject(head)
    if relation in ("conj", "xcomp", "advcl", "pcomp", "prep", "acomp", "ccomp", "dep"):
        if relation == "conj" and head.pos_ in ("NOUN", "PROPN"):
            return None
        return _subject(head)
    return None


def _noun(role: str, noun: Token, verb: Token) -> Iterator[Argument]:
    """A relative pronoun passes its role to the noun that it stands for."""
    clause = next((t for t in noun.ancestors if t.dep_ == "relcl"), None)
    if clause is not None and noun.lower_ in lexicon.RELATIVE_PRONOUNS and noun.i <= clause.left_edge.i + 1:
        yield _phrase(f"R-{role}", noun, verb)
        noun = _wearer(clause.head)
    yield _phrase(role, noun, verb)


def _core(verb: Token) -> Iterator[Argument]:
    lemma, passive = _lemma(verb), _is_passive(verb) or (verb.dep_ == "amod" and verb.tag_ != "VBG")
    complements = [child for child in verb.children if child.dep_ in COMPLEMENTS]
    if lemma not in ("say", "tell", "think"):  # to the left, a "complement" is a run-on sentence
        complements = [child for child in complements if child.dep_ != "ccomp" or child.i > verb.i]
    subject, dative = _subject(verb), _child(verb, "dative")
    has_object = any(child.dep_ in ("dobj", "ccomp", "xcomp") for child in complements)
    linking = lemma in lexicon.COPULAS and (lemma != "look" or _child(verb, "acomp") is not None)

    if _child(verb, "expl"):
        roles = ["ARG1"]
    elif linking or passive:
        roles = ["ARG1", "ARG2"]
    elif lemma in lexicon.UNACCUSATIVE and not has_object:
        roles = ["ARG1", "ARG2"]
    elif (
        lemma in lexicon.ADDRESSING and dative is None and (len(complements) > 1 or lemma in ("tell", "ask"))
    ):
        roles = ["ARG0", "ARG2", "ARG1"] if _child(verb, "dobj") else ["ARG0", "ARG1"]
    else:
        roles = ["ARG0", "ARG1", "ARG2"]
    if lemma in ("go", "have") and [child.dep_ for child in complements] == ["xcomp"]:
        return  # "going to" and "have to" are auxiliaries

    if not _child(verb, "expl"):
        role = roles.pop(0)
        if subject is not None:
            yield from _noun(role, subject, verb)
    if verb.dep_ == "relcl" and subject is not None and subject.head == verb and not complements:
        complements = (
            [] if subject.lower_ in lexicon.RELATIVE_PRONOUNS else [verb.head]
        )  # "the ball he threw"
    if agent := _child(verb, "agent"):
        yield _phrase("ARG0", agent, verb)
    if dative is not None:
        yield _phrase("ARG2", dative, verb)
    if linking and not complements:
        complements = [child for child in verb.rights if child.dep_ in ("prep", "advmod")][:1]
    for role, complement in zip(roles, complements, strict=False):
        yield from _noun(role, complement, verb)


def _modifiers(verb: Token) -> Iterator[Argument]:
    for child in verb.children:
        if role := _modifier_role(verb, child):
            yield _phrase(role, child, verb)


def _modifier_role(verb: Token, child: Token) -> str | None:
    def listed(table: dict[str, frozenset[str]], word: str, default: str) -> str:
        return next((role for role, members in table.items() if word in members), default)

    match child.dep_:
        case "prep":
            return _preposition_role(verb, child)
        case "neg":
            return "ARGM-NEG"
        case "aux" if child.tag_ == "MD":
            return "ARGM-MOD"
        case "prt":
            return "ARGM-DIR"
        case "npadvmod":
            return "ARGM-TMP" if _lemma(child) in lexicon.TIMES else None
        case "intj":
            return "ARGM-DIS"
        case "advmod":
            return listed(lexicon.ADVERBS, child.lower_, "ARGM-MNR")
        case "advcl":
            return listed(lexicon.CLAUSE_MARKERS, child.left_edge.lower_, "ARGM-ADV")
    return None


def _preposition_role(verb: Token, preposition: Token) -> str:
    lemma, word, noun = _lemma(verb), preposition.lower_, _child(preposition, "pobj")
    if word in lexicon.TIME_PREPOSITIONS or (
        noun is not None and (_lemma(noun) in lexicon.TIMES or noun.like_num)
    ):
        return "ARGM-TMP"
    if word in lexicon.ARG1_PREPOSITIONS.get(lemma, ()) and not _child(verb, "dobj"):
        return "ARG1"
    if lemma in lexicon.ARG2_PREPOSITIONS.get(word, ()):
        return "ARG2"
    if lemma in lexicon.GOING and word in ("to", "into"):
        return "ARG4"
    if lemma in lexicon.PLACING and word in lexicon.PLACE_PREPOSITIONS | {"into", "onto", "to"}:
        return "ARG2"
    if word in lexicon.PLACE_PREPOSITIONS:
        return "ARGM-LOC" if noun is not None and _lemma(noun) not in lexicon.ABSTRACT else "ARGM-ADV"
    if word in lexicon.PATH_PREPOSITIONS:
        return "ARGM-DIR"
    return {"for": "ARGM-PRP", "with": "ARGM-MNR", "by": "ARGM-MNR"}.get(word, "ARGM-ADV")
