"""New captions with known trees, made from parts of the teacher's.

The teacher reads "A man is throwing a ball" reliably. Its parts give "man throws ball", "a ball thrown by a
man" and "a man and a ball", with other words too, which are the shapes in which parsers lose the verb.
"""

import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from vog.language import lexicon
from vog.language.dictionary import dictionary
from vog.language.repairs import ALIVE, repair
from vog.language.rules import is_passive
from vog.language.tree import Parse, Word, grow

COMPLEMENTS = ("dobj", "prt", "dative", "acomp", "xcomp", "oprd")
LIGHT_VERBS = lexicon.UNINFORMATIVE | lexicon.COPULAS | {"have", "do"}
FORMS = {"present": 46, "participle": 24, "progressive": 6, "past": 6, "bare": 4, "relative": 8, "passive": 6}


@dataclass(frozen=True)
class Node:
    """A word with all that depends on it."""

    word: str
    tag: str
    relation: str
    left: tuple[Node, ...] = ()
    right: tuple[Node, ...] = ()

    @classmethod
    def of(cls, word: Word) -> Node:
        left = tuple(cls.of(child) for child in word.children if child.index < word.index)
        right = tuple(cls.of(child) for child in word.children if child.index > word.index)
        return cls(word.lower, word.tag, word.relation, left, right)

    def acting_as(self, relation: str) -> Node:
        return Node(self.word, self.tag, relation, self.left, self.right)

    def adding(self, *, left: Iterable[Node] = (), right: Iterable[Node] = ()) -> Node:
        return Node(self.word, self.tag, self.relation, (*left, *self.left), (*self.right, *right))

    @property
    def is_plural(self) -> bool:
        return self.tag == "NNS" or any(child.relation == "conj" for child in self.right)

    def write(self, parse: Parse) -> int:
        """Appends its words, and returns the place of its own."""
        children = [child.write(parse) for child in self.left]
        place = len(parse.words)
        for column, value in zip(parse, (self.word, self.tag, place, self.relation), strict=True):
            column.append(value)  # type: ignore[attr-defined]
        for child in children + [child.write(parse) for child in self.right]:
            parse.heads[child] = place
        return place


AND, COMMA, STOP = Node("and", "CC", "cc"), Node(",", ",", "punct"), Node(".", ".", "punct")


def tidy(parse: Parse) -> tuple[Parse, list[Word]]:
    """A caption's tree in one convention, where the teacher wavers between two."""
    tree = grow([parse])
    repair(tree)
    for word in tree:
        if word.is_noun and word.relation == "pcomp":
            word.relation = "pobj"
        elif word.is_noun and word.head is word.beside(1) and word.head.tag == "VBG" and not word.children:
            word.relation = "compound" if word.relation in ("npadvmod", "nmod", "dep") else word.relation
    root = next(word for word in tree if word.head is word)
    nouns = [root, *root.dependents("conj")]
    if root.lemma in lexicon.COLLECTIVES:
        nouns += [noun for of in root.dependents("prep") if of.lower == "of" for noun in of.children]
    verbs = [verb for noun in nouns for verb in noun.dependents("acl") if verb.tag == "VBG"]
    if root.is_noun and verbs:  # in "a man throwing a ball", the man is the verb's subject
        verb = max(verbs, key=lambda verb: verb.index)
        verb.attach(verb, "ROOT")
        for later in [child for child in root.children if child.index > verb.index]:
            later.attach(verb, later.relation)
        root.attach(verb, "nsubj")
    heads, relations = [word.head.index for word in tree], [word.relation for word in tree]
    return parse._replace(heads=heads, relations=relations), tree


class Variations:
    def __init__(self, trees: Iterable[list[Word]], seed: int) -> None:
        self.random = random.Random(seed)
        self.parts: defaultdict[str, list[Node]] = defaultdict(list)
        self.forms: dict[tuple[str, str], str] = {}  # by lemma and tag
        known = dictionary()
        for form, lemma in known.irregular["verb"].items():
            for tag in ("VBG",) if form.endswith("ing") else ("VBZ",) if form[-1] == "s" else ("VBD", "VBN"):
                self.forms[lemma, tag] = form
        words = defaultdict(set)
        for tree in trees:
            for word in tree:
                self._collect(word)
                if word.is_verb:
                    self.forms[word.lemma, word.tag] = word.lower
                if word.is_noun and not word.kind:
                    words[word.tag].add(word.lower)
        for lemma, kind in known.kinds.items():
            if kind in ALIVE and lemma in known.vocabulary and not known.inflected_from(lemma, "noun"):
                words["alive NN"].add(lemma)
                words["alive NNS"] |= {lemma + "s"} & known.vocabulary.keys()
        rare = {known.inflected_from(word, "verb") for word in known.vocabulary if word.endswith("ing")}
        words["rare verb"] = {lemma for lemma in rare if lemma} - LIGHT_VERBS
        for name in "transitive", "intransitive":
            words[name] = {verb.word for verb in self.parts[name]}
        self.words = {name: sorted(members) for name, members in words.items()}

    def _collect(self, word: Word) -> None:
        def keep(name: str, node: Node) -> None:
            self.parts[name].append(node)

        if word.tag in ("NN", "NNS") and word.relation in ("nsubj", "dobj", "pobj"):
            node = Node.of(word)
            node = replace(node, right=tuple(child for child in node.right if child.relation != "punct"))
            keep("noun", node)
            if word.relation == "nsubj" and word.kind in ALIVE:
                keep("subject", node)
        elif word.relation in ("prep", "acl") and word.head.kind in ALIVE and word.lower != "of":
            if word.children and word.index > word.head.index:
                keep("attachment", Node.of(word))
        elif word.relation == "prep" and word.head.is_verb and word.child("pobj"):
            keep("place", Node.of(word))
        is_main = word.is_verb and word.relation in ("ROOT", "conj", "advcl") and not is_passive(word)
        if is_main and word.lemma not in LIGHT_VERBS and not word.child("ccomp"):
            node = Node.of(word)
            left = tuple(child for child in node.left if child.relation == "compound")
            right = tuple(child for child in node.right if child.relation in (*COMPLEMENTS, "prep", "advmod"))
            verb = Node(word.lemma, "VB", "ROOT", left, right)
            keep("transitive" if any(child.relation == "dobj" for child in right) else "intransitive", verb)
            if left and not word.child("dobj") and word.tag == "VBG":
                keep("pastime", verb)  # "rock climbing"

    def make(self) -> Parse:
        draw = self.random.random()
        if draw < 0.72:
            node = self._clause()
        elif draw < 0.75:
            node = self._question()
        elif draw < 0.89:
            node = self._noun("noun")
        elif draw < 0.92:
            node = self._subject()
        elif draw < 0.97:
            node = self._list("noun")
        else:
            node = self._pick("place")  # as in a written role
        if self._chance(0.22):
            node = _without_articles(node)
        parse = Parse([], [], [], [])
        stop = Node("?", ".", "punct") if 0.72 <= draw < 0.75 else STOP
        node.acting_as("ROOT").adding(right=[stop] * self._chance(0.5)).write(parse)
        return parse

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _pick(self, name: str) -> Node:
        return self.random.choice(self.parts[name])

    def _vary(self, noun: Node) -> Node:
        """Often shorter, and sometimes with another noun."""
        if self._chance(0.6):
            noun = replace(noun, right=tuple(child for child in noun.right if child.word == "of"))
        if self._chance(0.4) and not any(child.relation in ("cc", "punct") for child in noun.left):
            kept = tuple(child for child in noun.left if child.relation not in ("amod", "compound", "nmod"))
            noun = replace(noun, left=kept)
        if noun.tag in ("NN", "NNS") and not noun.right and self._chance(0.3):
            alive = dictionary().kinds.get(dictionary().lemma(noun.word, noun.tag)) in ALIVE
            name = f"alive {noun.tag}" if self._chance(0.8 if alive else 0.15) else noun.tag
            noun = replace(noun, word=self.random.choice(self.words[name]))
        return noun

    def _noun(self, name: str) -> Node:
        return self._vary(self._pick(name))

    def _list(self, name: str) -> Node:
        *firsts, node = (replace(self._noun(name), right=()) for _ in range(self.random.choice((2, 2, 3, 4))))
        joints = [AND] if name == "subject" else self.random.choice(([AND], [AND], [COMMA], [COMMA, AND]))
        for first in firsts[: 1 if name == "subject" else None]:
            node, joints = first.adding(right=[*joints, node.acting_as("conj")]), [COMMA]
        return node

    def _subject(self) -> Node:
        node = self._list("subject") if self._chance(0.05) else self._noun("subject")
        return (
            node.adding(right=[self._pick("attachment")]) if not node.right and self._chance(0.35) else node
        )

    def _predicate(self, transitive: bool) -> Node:
        name = "transitive" if transitive else "intransitive"
        verb, right = self._pick(name), []
        for child in verb.right:
            if child.relation == "dobj":
                other = self._list("noun") if self._chance(0.05) else None
                other = other or (self._noun("subject") if self._chance(0.15) else self._vary(child))
                right.append(other.acting_as("dobj"))
            elif child.relation in COMPLEMENTS or self._chance(0.45):
                right.append(child)
        if not verb.left and self._chance(0.5):
            verb = replace(
                verb, word=self.random.choice(self.words[name if self._chance(0.7) else "rare verb"])
            )
        return replace(verb, right=tuple(right))

    def _inflect(self, verb: Node, tag: str) -> Node:
        lemma = verb.word
        stem = lemma[:-1] + "ie" if lemma[-1] == "y" and lemma[-2] not in "aeiou" else lemma
        regular = {
            "VBZ": stem + ("es" if lemma.endswith(("s", "x", "z", "ch", "sh", "o")) else "s"),
            "VBG": (lemma if lemma.endswith("ee") else lemma.removesuffix("e")) + "ing",
            "VBD": stem.removesuffix("e") + "ed",
            "VBN": stem.removesuffix("e") + "ed",
        }
        return replace(
            verb, word=self.forms.get((lemma, tag), regular[tag]) if tag in regular else lemma, tag=tag
        )

    def _clause(self) -> Node:
        subject = (self._noun("noun") if self._chance(0.06) else self._subject()).acting_as("nsubj")
        [form] = self.random.choices(list(FORMS), list(FORMS.values()))
        verb = self._predicate(form == "passive" or self._chance(0.6))
        if form in ("participle", "progressive") and self._chance(0.06):
            verb = self._pick("pastime")
        if form == "passive":
            return self._passive(subject, verb)
        present = "VBP" if subject.is_plural else "VBZ"
        progressive = form == "progressive" or (form == "relative" and self._chance(0.5))
        tag = "VBG" if progressive else {"participle": "VBG", "past": "VBD", "bare": "VBP"}.get(form, present)
        verb = self._inflect(verb, tag).adding(left=[_be(subject, "aux")] * progressive)
        if self._chance(0.12):
            second = self._predicate(self._chance(0.7))
            if self._chance(0.4):
                pronoun = Node(self.random.choice(("it", "it", "them", "him", "her")), "PRP", "dobj")
                second = replace(
                    second, right=tuple(pronoun if c.relation == "dobj" else c for c in second.right)
                )
            verb = verb.adding(right=[AND, self._inflect(second, tag).acting_as("conj")])
        if form == "relative":
            return self._relative(subject, verb)
        verb = verb.adding(left=[subject])
        return verb.adding(left=[self._pick("place"), *[COMMA] * self._chance(0.6)] * self._chance(0.03))

    def _question(self) -> Node:
        asked = Node(self.random.choice(("who", "what")), "WP", "nsubj")
        if self._chance(0.2):
            return Node("is", "VBZ", "ROOT", (asked,), (self._pick("place"),))
        verb = self._predicate(self._chance(0.7))
        if self._chance(0.5) or not any(child.relation == "dobj" for child in verb.right):
            return self._inflect(verb, "VBZ").adding(left=[asked])
        subject = self._subject().acting_as("nsubj")
        helper = Node("do", "VBP", "aux") if subject.is_plural else Node("does", "VBZ", "aux")
        if self._chance(0.4):
            verb, helper = self._inflect(verb, "VBG"), _be(subject, "aux")
        verb = replace(verb, right=tuple(child for child in verb.right if child.relation != "dobj"))
        return verb.adding(left=[asked.acting_as("dobj"), helper, subject])

    def _relative(self, subject: Node, verb: Node) -> Node:
        word, tag = self.random.choice((("who", "WP"), ("that", "WDT")))
        objects = [child for child in verb.right if child.relation == "dobj" and child.tag != "PRP"]
        if objects and self._chance(0.25):  # "the ball that a man throws"
            verb = replace(verb, right=tuple(child for child in verb.right if child is not objects[0]))
            subject, left = objects[0], [Node("that", "WDT", "dobj"), subject]
        else:
            left = [Node(word, tag, "nsubj")]
        noun = subject.adding(right=[verb.adding(left=left).acting_as("relcl")])
        if self._chance(0.6):
            return noun
        main = self._inflect(self._predicate(self._chance(0.5)), "VBP" if subject.is_plural else "VBZ")
        return main.adding(left=[noun.acting_as("nsubj")])

    def _passive(self, agent: Node, verb: Node) -> Node:
        patient = next(child for child in verb.right if child.relation == "dobj").acting_as("nsubjpass")
        by = Node("by", "IN", "agent", right=(agent.acting_as("pobj"),))
        verb = replace(self._inflect(verb, "VBN"), right=(by,))
        being = Node("being", "VBG", "auxpass")
        if self._chance(0.25):
            return patient.adding(right=[verb.acting_as("acl")])
        helpers = [[_be(patient, "auxpass")]] * 2 + [[_be(patient, "aux"), being], [being]]
        return verb.adding(left=[patient, *self.random.choice(helpers)])


def _be(subject: Node, relation: str) -> Node:
    return Node("are", "VBP", relation) if subject.is_plural else Node("is", "VBZ", relation)


def _without_articles(node: Node) -> Node:
    left = tuple(_without_articles(child) for child in node.left if child.word not in ("a", "an", "the"))
    return Node(node.word, node.tag, node.relation, left, tuple(map(_without_articles, node.right)))
