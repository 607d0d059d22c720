"""PropBank roles from a dependency parse."""

from collections.abc import Iterator

from spacy.tokens import Doc, Token

from vog.language import lexicon
from vog.language.bio import Argument
from vog.language.parse import is_verb, lemma

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
COMPLEMENTS = ("dobj", "attr", "acomp", "oprd", "ccomp", "xcomp")


def arguments(verb: Token) -> list[Argument]:
    """The verb and its roles in sentence order. Where two would overlap, the first found wins."""
    found = [Argument("V", verb.i, verb.i + 1)]
    if _is_auxiliary(verb):
        return found
    for new in (*_core(verb), *_modifiers(verb)):
        repeated = new.role[3:].isdigit() and any(new.role == old.role for old in found)
        apart = all(new.end <= old.start or old.end <= new.start for old in found)
        if new.start < new.end and apart and not repeated:
            found.append(new)
    return sorted(found, key=lambda argument: argument.start)


def _trim(role: str, doc: Doc, start: int, end: int) -> Argument:
    """Without the punctuation at its ends, but for a quote or bracket whose partner is inside."""

    def loose(token: Token) -> bool:
        partner = {'"': '"', "(": ")", ")": "("}.get(token.text)
        paired = partner and any(other.text == partner for other in doc[start + 1 : end - 1])
        return (token.is_punct or token.dep_ == "cc") and not paired and token.text not in "#%@"

    while start < end and loose(doc[end - 1]):
        end -= 1
    while start < end and loose(doc[start]):
        start += 1
    return Argument(role, start, end)


def _child(token: Token, *relations: str) -> Token | None:
    return next((child for child in token.children if child.dep_ in relations), None)


def _is_auxiliary(verb: Token) -> bool:
    if verb.dep_ in ("aux", "auxpass"):
        return True
    before_to = verb.i + 1 < len(verb.doc) and verb.nbor().tag_ == "TO"
    return before_to and (lemma(verb) == "have" or verb.lower_ in ("going", "gon"))


def _is_passive(verb: Token) -> bool:
    if verb.tag_ not in ("VBN", "VBD") or lemma(verb) == "be":
        return False
    if _child(verb, "auxpass", "nsubjpass", "agent"):
        return True
    if _child(verb, "aux", "nsubj", "dobj"):
        return False
    return _is_passive(verb.head) if verb.dep_ == "conj" and is_verb(verb.head) else verb.tag_ == "VBN"


def _next_word(token: Token) -> Token:
    return next((other for other in token.doc[token.i + 1 :] if not other.is_punct), token)


def wearer(noun: Token, start: int) -> Token:
    """In "a man in a red shirt throwing a ball", it is not the shirt that throws."""
    if lemma(noun) not in lexicon.CLOTHES | lexicon.COLOURS:
        return noun
    for token in reversed(noun.doc[start : noun.i]):
        if lemma(token) in lexicon.ACTORS and _next_word(token).lower_ in (
            "in",
            "wearing",
            "with",
            "dressed",
        ):
            return token
    return noun


def _subject(verb: Token) -> Token | None:
    """Its own, or the one that it shares with the word that it depends on."""
    if own := [child for child in verb.children if child.dep_ in SUBJECTS]:
        return own[-1]
    head, relation = verb.head, verb.dep_
    if relation == "amod":
        return head
    if relation in ("acl", "relcl"):
        if not _child(verb, "aux") or verb.left_edge.tag_ != "TO":
            return head
        return _subject(head.head) if head.dep_ == "dobj" else None  # "makes an attempt to jump"
    if relation == "xcomp" and lemma(head) in lexicon.OBJECT_CONTROL:
        return _child(head, "dobj") or _subject(head)
    if relation in ("conj", "xcomp", "advcl", "pcomp", "prep", "acomp", "ccomp", "dep"):
        subject = None if head.pos_ in ("NOUN", "PROPN") and relation != "conj" else _subject(head)
        if subject is not None and relation != "conj" and lemma(head) == "be" and subject.lower_ == "it":
            return None  # "it is easy to clean"
        return subject
    return None


def _phrase(role: str, head: Token, verb: Token) -> Argument:
    """The head's subtree, cut where the verb's own clause starts if that hangs from it."""
    start, end = head.left_edge.i, head.right_edge.i + 1
    if start <= verb.i < end:
        if verb.i < head.i:
            start = verb.i + 1
        else:
            clause = [token for token in (verb, *verb.ancestors) if head.i < token.i and is_verb(token)]
            end = max(head.i + 1, min(token.left_edge.i for token in clause or [verb]))
    return _trim(role, head.doc, start, end)


def _noun(role: str, noun: Token, verb: Token) -> Iterator[Argument]:
    """A relative pronoun passes its role to the noun that it stands for."""
    if noun.lower_ in lexicon.RELATIVE_PRONOUNS:
        clause = next((token for token in noun.ancestors if token.left_edge == noun and is_verb(token)), noun)
        if clause.dep_ == "relcl" or (noun.dep_ == "dobj" and noun.i and noun.nbor(-1).pos_ == "NOUN"):
            yield _phrase(f"R-{role}", noun, verb)
            noun = clause.head if clause.dep_ == "relcl" else noun.nbor(-1)
    phrase = _phrase(role, noun, verb)
    if role == "ARG0" and noun.i < verb.i and (actor := wearer(noun, noun.sent.start)) != noun:
        phrase = phrase._replace(start=min(actor.left_edge.i, phrase.start))
    for child in verb.children:  # "pushes a person in black" names no place
        if (
            child == _next_word(verb.doc[phrase.end - 1])
            and (worn := _child(child, "pobj"))
            and wearer(worn, noun.i) == noun
        ):
            phrase = phrase._replace(end=child.right_edge.i + 1)
    yield phrase


def _numbering(verb: Token, complements: list[Token]) -> list[str]:
    """The roles of the subject and then of each complement."""
    name, relations = lemma(verb), {child.dep_ for child in complements}
    passive = _is_passive(verb) or (verb.dep_ == "amod" and verb.tag_ != "VBG")
    if name in lexicon.ADDRESSING and not _child(verb, "dative"):
        if passive:
            return ["ARG2", "ARG1"]
        if "dobj" in relations and (len(complements) > 1 or name not in ("teach", "ask")):
            return ["ARG0", "ARG2", "ARG1"]
    if name == "include" and not passive:
        return ["ARG2", "ARG1"]
    if passive or name in lexicon.COPULAS:
        return ["ARG1", "ARG2"]
    if name in lexicon.UNACCUSATIVE and not relations & {"dobj", "ccomp", "xcomp"}:
        return ["ARG1", "ARG2"]
    return ["ARG0", "ARG1", "ARG2"]


def _core(verb: Token) -> Iterator[Argument]:
    name, subject = lemma(verb), _subject(verb)
    complements = [child for child in verb.children if child.dep_ in COMPLEMENTS and not _is_purpose(child)]
    if name not in lexicon.QUOTING:  # to the left, a "complement" is a run-on sentence
        complements = [child for child in complements if child.dep_ != "ccomp" or child.i > verb.i]
    if verb.dep_ == "relcl" and subject is not None and subject.head == verb and not complements:
        complements = (
            [] if subject.lower_ in lexicon.RELATIVE_PRONOUNS else [verb.head]
        )  # "the ball he threw"
    if name in lexicon.COPULAS and not complements:
        places = [child for child in verb.children if child.dep_ == "prep" or child.lower_ in lexicon.PLACES]
        complements = [child for child in places if child.i > verb.i or child.dep_ != "prep"][:1]

    first, *rest = _numbering(verb, complements)
    if _child(verb, "expl"):  # "there is a dog"
        rest = [first]
    elif name == "be" and subject is not None and subject.lower_ == "it" and _is_extraposed(complements):
        rest = ["ARG2", "ARG1"]
    elif subject is not None:
        yield from _noun(first, subject, verb)
    if agent := _child(verb, "agent"):
        yield _phrase("ARG0", agent, verb)
    if dative := _child(verb, "dative"):
        yield _phrase("ARG2", dative, verb)
    for role, complement in zip(rest, complements, strict=False):
        yield from _noun(role, complement, verb)


def _is_purpose(child: Token) -> bool:
    return child.dep_ == "xcomp" and child.left_edge.tag_ == "TO" and lemma(child.head) in lexicon.MOVING


def _is_extraposed(complements: list[Token]) -> bool:
    """As in "it is hard to jump"."""
    return len(complements) == 2 and complements[1].dep_ in ("xcomp", "ccomp")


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
            return "ARGM-TMP" if lemma(child) in lexicon.TIMES else None
        case "intj":
            return "ARGM-DIS"
        case "advmod" if lemma(verb) in lexicon.PLACING and child.lower_ in lexicon.PLACES:
            return "ARG2"
        case "advmod":
            return listed(lexicon.ADVERBS, child.lower_, "ARGM-MNR")
        case "xcomp" if _is_purpose(child):
            return "ARGM-PRP"
        case "advcl":
            return listed(lexicon.CLAUSE_MARKERS, child.left_edge.lower_, "ARGM-ADV")
    return None


def _preposition_role(verb: Token, preposition: Token) -> str:
    name, word, noun = lemma(verb), preposition.lower_, _child(preposition, "pobj")
    is_time = noun is not None and (lemma(noun) in lexicon.TIMES or noun.like_num)
    if name in lexicon.ARG1_PREPOSITIONS.get(word, ()) and not _child(verb, "dobj") and not is_time:
        return "ARG1"
    if is_time or word in lexicon.TIME_PREPOSITIONS:
        return "ARGM-TMP"
    if name in lexicon.ARG2_PREPOSITIONS.get(word, ()):
        return "ARG2"
    if name in lexicon.GOING and word in ("to", "into"):
        return "ARG4"
    if name in lexicon.PLACING and word in lexicon.PLACE_PREPOSITIONS | {"into", "onto", "to"}:
        return "ARG2"
    if word in lexicon.PLACE_PREPOSITIONS:
        return "ARGM-LOC" if noun is not None and lemma(noun) not in lexicon.ABSTRACT else "ARGM-ADV"
    if word in lexicon.PATH_PREPOSITIONS:
        return "ARGM-DIR"
    return {"for": "ARGM-PRP", "with": "ARGM-MNR", "by": "ARGM-MNR"}.get(word, "ARGM-ADV")
