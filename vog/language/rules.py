"""PropBank roles from a dependency parse."""

from collections.abc import Iterator

from vog.language import lexicon
from vog.language.bio import Argument
from vog.language.tree import Word

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
COMPLEMENTS = ("dobj", "attr", "acomp", "oprd", "ccomp", "xcomp")


def arguments(verb: Word) -> list[Argument]:
    """The verb and its roles in sentence order. Where two would overlap, the first found wins."""
    before = verb.beside(-1)
    compound = before is not None and before.head is verb and before.relation == "compound"  # "kite surfing"
    found = [Argument("V", verb.index - compound, verb.index + 1)]
    if _is_auxiliary(verb):
        return found
    for new in (*_core(verb), *_modifiers(verb)):
        repeated = new.role[3:].isdigit() and any(new.role == old.role for old in found)
        apart = all(new.end <= old.start or old.end <= new.start for old in found)
        if new.start < new.end and apart and not repeated:
            found.append(new)
    return sorted(found, key=lambda argument: argument.start)


def _trim(role: str, tree: list[Word], start: int, end: int) -> Argument:
    """Without the punctuation at its ends, but for a quote or bracket whose partner is inside."""

    def loose(word: Word) -> bool:
        partner = {'"': '"', "(": ")", ")": "("}.get(word.lower)
        paired = partner and any(other.lower == partner for other in tree[start + 1 : end - 1])
        return (word.is_punctuation or word.relation == "cc") and not paired

    while start < end and loose(tree[end - 1]):
        end -= 1
    while start < end and loose(tree[start]):
        start += 1
    return Argument(role, start, end)


def _is_auxiliary(verb: Word) -> bool:
    if verb.relation in ("aux", "auxpass"):
        return True
    before_to = (after := verb.beside(1)) is not None and after.tag == "TO"
    return before_to and (verb.lemma == "have" or verb.lower in ("going", "gon"))


def is_passive(verb: Word) -> bool:
    if verb.tag not in ("VBN", "VBD") or verb.lemma == "be":
        return False
    if verb.child("auxpass", "nsubjpass", "agent"):
        return True
    if verb.child("aux", "nsubj", "dobj"):
        return False
    return is_passive(verb.head) if verb.relation == "conj" and verb.head.is_verb else verb.tag == "VBN"


def subject_of(verb: Word) -> Word | None:
    """Its own, or the one that it shares with the word that it depends on."""
    if own := [child for child in verb.children if child.relation in SUBJECTS]:
        return max(reversed(own), key=lambda subject: subject.kind != "clothing")
    head, relation = verb.head, verb.relation
    if head is verb:
        return None
    if relation == "amod":
        return head
    if relation in ("acl", "relcl"):
        if not verb.child("aux") or verb.first.tag != "TO":
            return head
        return subject_of(head.head) if head.relation == "dobj" else None  # "makes an attempt to jump"
    if relation == "xcomp" and head.lemma in lexicon.OBJECT_CONTROL:
        return head.child("dobj") or subject_of(head)
    if relation == "xcomp" and head.lemma == "be" and verb.first.tag == "TO" and not head.child("acomp"):
        return None  # "the aim is to jump"
    if relation == "pcomp" and head.lower in ("for", "from") and head.head.child("dobj"):
        return head.head.child("dobj")  # "stops the dog from jumping"
    if relation == "pcomp" and head.lower not in lexicon.TIME_PREPOSITIONS | {"by", "without"}:
        return None  # "talks about jumping"
    if relation in ("conj", "xcomp", "advcl", "pcomp", "prep", "acomp", "dep"):
        subject = None if head.is_noun and relation != "conj" else subject_of(head)
        if subject is not None and subject.index > verb.index and verb.tag not in ("VBG", "VBN"):
            return None  # "look, he jumps"
        if subject is not None and relation != "conj" and head.lemma == "be" and subject.lower == "it":
            return None  # "it is easy to clean"
        return subject
    return None


def _phrase(role: str, head: Word, verb: Word) -> Argument:
    """The head's subtree, cut where the verb's own clause starts if that hangs from it."""
    start, end = head.first.index, head.last.index + 1
    if start <= verb.index < end:
        if verb.index < head.index:
            start = verb.index + 1
        else:
            clause = [word for word in (verb, *verb.ancestors()) if head.index < word.index and word.is_verb]
            end = max(head.index + 1, min(word.first.index for word in clause or [verb]))
    return _trim(role, head.tree, start, end)


def _noun(role: str, noun: Word, verb: Word) -> Iterator[Argument]:
    """A relative pronoun passes its role to the noun that it stands for."""
    if noun.lower in lexicon.RELATIVE_PRONOUNS:
        clause = next((word for word in noun.ancestors() if word.first == noun and word.is_verb), noun)
        if clause.relation == "relcl" or (
            noun.relation == "dobj" and noun.index and noun.tree[noun.index - 1].is_noun
        ):
            yield _phrase(f"R-{role}", noun, verb)
            noun = clause.head if clause.relation == "relcl" else noun.tree[noun.index - 1]
    yield _phrase(role, noun, verb)


def _numbering(verb: Word, complements: list[Word]) -> list[str]:
    """The roles of the subject and then of each complement."""
    name, relations = verb.lemma, {child.relation for child in complements}
    passive = is_passive(verb) or (verb.relation == "amod" and verb.tag != "VBG")
    if name in lexicon.ADDRESSING and not verb.child("dative"):
        if passive:
            return ["ARG2", "ARG1"]
        if "dobj" in relations and (len(complements) > 1 or name not in ("teach", "ask")):
            return ["ARG0", "ARG2", "ARG1"]
    if name == "include" and not passive:
        return ["ARG2", "ARG1"]
    if name in lexicon.RAISING and relations & {"xcomp"}:
        return ["ARG1", "C-ARG1"]
    if passive or name in lexicon.COPULAS:
        return ["ARG1", "ARG2"]
    if name in lexicon.UNACCUSATIVE and not relations & {"dobj", "ccomp", "xcomp"}:
        return ["ARG1", "ARG2"]
    return ["ARG0", "ARG1", "ARG2"]


def _core(verb: Word) -> Iterator[Argument]:
    name, subject = verb.lemma, subject_of(verb)
    complements = [
        child for child in verb.children if child.relation in COMPLEMENTS and not _is_purpose(child)
    ]
    if name not in lexicon.QUOTING:  # to the left, a "complement" is a run-on sentence
        complements = [
            child for child in complements if child.relation != "ccomp" or child.index > verb.index
        ]
    if name not in lexicon.OBJECT_CONTROL and name != "be":  # others take no second object or clause
        complements[1:] = [child for child in complements[1:] if child.relation in ("oprd", "acomp")]
    if verb.relation == "relcl" and subject is not None and subject.head == verb and not complements:
        complements = [] if subject.lower in lexicon.RELATIVE_PRONOUNS else [verb.head]  # "the ball he threw"
    if name in lexicon.COPULAS and not complements:
        places = [
            child for child in verb.children if child.relation == "prep" or child.lower in lexicon.PLACES
        ]
        places += [child for child in verb.dependents("advmod", "prt") if child.index > verb.index]
        places = [child for child in places if child.index > verb.index or child.lower in lexicon.PLACES]
        complements = places[:1]

    first, *rest = _numbering(verb, complements)
    if verb.child("expl"):  # "there is a dog"
        rest = [first]
    elif name == "be" and subject is not None and subject.lower == "it" and _is_extraposed(complements):
        rest = ["ARG2", "ARG1"]
    elif subject is not None:
        yield from _noun(first, subject, verb)
    if agent := verb.child("agent"):
        yield _phrase("ARG0", agent, verb)
    if dative := verb.child("dative"):
        yield _phrase("ARG2", dative, verb)
    for role, complement in zip(rest, complements, strict=False):
        yield from _noun(role, complement, verb)


def _is_purpose(child: Word) -> bool:
    return child.relation == "xcomp" and child.first.tag == "TO" and child.head.lemma in lexicon.MOVING


def _is_extraposed(complements: list[Word]) -> bool:
    """As in "it is hard to jump"."""
    return len(complements) == 2 and complements[1].relation in ("xcomp", "ccomp")


def _modifiers(verb: Word) -> Iterator[Argument]:
    for child in verb.children:
        if role := _modifier_role(verb, child):
            yield _phrase(role, child, verb)


def _modifier_role(verb: Word, child: Word) -> str | None:
    def listed(table: dict[str, frozenset[str]], word: str, default: str) -> str:
        return next((role for role, members in table.items() if word in members), default)

    match child.relation:
        case "prep":
            return _preposition_role(verb, child)
        case "neg":
            return "ARGM-NEG"
        case "aux" if child.tag == "MD":
            return "ARGM-MOD"
        case "prt":
            return "ARGM-DIR"
        case "npadvmod":
            return "ARGM-TMP" if child.lemma in lexicon.TIMES else None
        case "intj":
            return "ARGM-DIS"
        case "advmod" if verb.lemma in lexicon.PLACING and child.lower in lexicon.PLACES:
            return "ARG2"
        case "advmod" if verb.lemma in lexicon.GOING and child.lower in lexicon.PLACES | {"home"}:
            return "ARG4"
        case "advmod":
            return listed(lexicon.ADVERBS, child.lower, "ARGM-MNR")
        case "xcomp" if _is_purpose(child):
            return "ARGM-PRP"
        case "advcl":
            return listed(lexicon.CLAUSE_MARKERS, child.first.lower, "ARGM-ADV")
    return None


def _preposition_role(verb: Word, preposition: Word) -> str:
    name, word, noun = verb.lemma, preposition.lower, preposition.child("pobj")
    is_time = noun is not None and (noun.lemma in lexicon.TIMES or noun.tag == "CD")
    if name in lexicon.ARG1_PREPOSITIONS.get(word, ()) and not verb.child("dobj") and not is_time:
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
        return "ARGM-LOC" if noun is not None and noun.lemma not in lexicon.ABSTRACT else "ARGM-ADV"
    if word in lexicon.PATH_PREPOSITIONS:
        return "ARGM-DIR"
    return {"for": "ARGM-PRP", "with": "ARGM-MNR", "by": "ARGM-MNR"}.get(word, "ARGM-ADV")
