"""The things of a text, how they are joined, and which of them each word stands for."""

from vog.language import lexicon
from vog.language.clauses import Thing
from vog.language.phrases import (
    DETERMINERS,
    MODIFIERS,
    Phrase,
    find_phrases,
    is_reciprocal,
    region,
)
from vog.language.repairs import ALIVE
from vog.language.rules import subject_of
from vog.language.tree import Word, top

SUBJECTS = ("nsubj", "nsubjpass", "ROOT")
JOINED = ("conj", "appos")
PREPOSITIONS = ("prep", "pcomp", "agent", "dative")


class Things:
    def __init__(self, text: str, tree: list[Word], places: list[tuple[int, int]]) -> None:
        self.text, self.tree, self.places = text, tree, places
        self.phrases = find_phrases(tree)
        self.meant: dict[Word, list[Phrase]] = {}
        for phrase in reversed(self.phrases):  # a possessor comes before its phrase, and keeps its own words
            self.meant |= {word: [phrase] for word in tree[phrase.start : phrase.end]}
        for word in tree:
            if word.lower in lexicon.PRONOUNS:
                self._resolve(word)
            elif is_reciprocal(word):
                self.meant[word] = self._subjects(word)
        if not self.phrases:  # all that there is to look for
            words = [word for word in tree if word.tag == "PRP"][:1]
            words = words or [word for word in tree if not word.is_punctuation] or tree
            self.phrases = [Phrase(top(words), top(words), words[0].index, words[-1].index + 1)]
            self.meant |= dict.fromkeys(words, self.phrases)
        self.phrases.sort(key=lambda phrase: (phrase.start, phrase.end))

    def named(self, start: int, end: int, needed: bool = False) -> tuple[Word | None, list[int]]:
        """The head noun of a role's words, and the things that it points at: any inside, if `needed`."""
        word = top(self.tree[start:end])
        while word not in self.meant and not word.is_verb:
            inner = [c for c in word.dependents("pobj", "amod", *PREPOSITIONS) if word.index < c.index < end]
            if not inner:
                break
            word = inner[0]
        if word.lower in lexicon.RELATIVE_PRONOUNS and word.head.relation == "relcl":
            return word, [self.phrases.index(p) for p in self._joined(word.head.head, word.index)]
        if word not in self.meant and needed:
            word = next((other for other in self.tree[start:end] if other in self.meant), word)
        if not (own := self.meant.get(word)):
            return (word if needed or word.tag == "PRP" else None), []
        noun = own[0].noun if start <= own[0].noun.index < end else word
        return noun, [self.phrases.index(phrase) for phrase in self._joined(word, end)]

    def describe(self) -> tuple[Thing, ...]:
        links = {phrase: self._link(phrase) for phrase in self.phrases}
        places = self._places(links)
        things = []
        for phrase, (parent, link) in links.items():
            start, end = self.places[phrase.start][0], self.places[phrase.end - 1][1]
            pronoun = lexicon.PRONOUNS.get(phrase.word.lower) or lexicon.QUESTIONS.get(phrase.word.lower)
            determiners = [c.last.index + 1 for c in phrase.word.dependents(*DETERMINERS)]
            first = max([phrase.start, *(i for i in determiners if i <= phrase.word.index)])
            things.append(
                Thing(
                    self.text[start:end],
                    start,
                    end,
                    words=pronoun or " ".join(self.text[self.places[first][0] : end].split()),
                    head=pronoun or phrase.noun.lemma,
                    count=_count(phrase),
                    parent=None if parent is None else self.phrases.index(parent),
                    link=link,
                    negated=_is_negated(phrase.word),
                    place=places.get(phrase),
                )
            )
        return tuple(things)

    def _joined(self, word: Word, end: int) -> list[Phrase]:
        """What the word stands for, and what "and" or commas join to it before `end`."""
        words = [word]
        for known in words:
            words += [child for child in known.dependents(*JOINED) if known.index < child.index < end]
            if known in self.meant and (own := self.meant[known]) and own[0].word is known:
                words += [
                    inner for inner in self.tree[known.index + 1 : own[0].end] if inner.relation == "pobj"
                ]
        return list(dict.fromkeys(phrase for known in words for phrase in self.meant.get(known, ())))

    def _subjects(self, word: Word) -> list[Phrase]:
        """Those of the verb that the word depends on."""
        verb = next((above for above in word.ancestors() if above.is_verb), None)
        subject = verb and subject_of(verb)
        if verb and subject and subject.lower in lexicon.RELATIVE_PRONOUNS and subject not in self.meant:
            subject = verb.head
        return self._joined(subject, word.index) if subject and subject is not word else []

    def _resolve(self, pronoun: Word) -> None:
        """A pronoun stands for the most salient earlier thing that agrees with it, or else is a thing."""
        noun, subjects = lexicon.PRONOUNS[pronoun.lower], self._subjects(pronoun)
        possessive = pronoun.relation == "poss"
        earlier = [p for p in self.phrases if p.end <= pronoun.index and not _is_negated(p.word)]
        options = [self._joined(p.word, pronoun.index) if noun == "people" else [p] for p in earlier]
        options = [option for option in options if option and _agrees(noun, option)]
        if noun == "people" and not options:  # "a man meets a woman, and they talk"
            alive = [phrase for phrase in earlier if phrase.noun.kind in ALIVE]
            options = [alive] if len(alive) > 1 else []
        if pronoun.relation in ("dobj", "dative") and not pronoun.lower.endswith(("self", "selves")):
            options = [option for option in options if option[0] not in subjects]

        def salience(option: list[Phrase]) -> tuple[int, int]:
            word, alive = option[0].word, option[0].noun.kind in ALIVE
            if noun in ("object", "people") and not possessive and pronoun.relation not in SUBJECTS:
                rank = 2 * (word.relation == "dobj") + (word.relation in SUBJECTS) - (option[0] in subjects)
                return rank - 2 * (option[0].noun.kind == "bodyparts"), word.index
            return 3 * alive + (word.relation in SUBJECTS) + (
                possessive and option[0] in subjects
            ), word.index

        if options:
            self.meant[pronoun] = max(options, key=salience)
        elif possessive:
            self.meant[pronoun] = []
        elif pronoun not in self.meant:
            self.phrases.append(Phrase(pronoun, pronoun, pronoun.index, pronoun.index + 1))
            self.meant[pronoun] = self.phrases[-1:]

    def _link(self, phrase: Phrase) -> tuple[Phrase | None, str]:
        """The earlier thing that the phrase hangs from, or else its possessor, and the words between."""
        word = _first_conjunct(phrase.word)
        between: list = []
        if outer := self.meant.get(word):  # the women in "a group of men and women" are where the group is
            word = outer[0].word
        for above in word.ancestors() if word.relation not in (*SUBJECTS, *JOINED, "poss") else ():
            if (own := self.meant.get(above)) and own[0].end <= phrase.start:
                return own[0], " ".join(w.lower for w in sorted(between, key=lambda w: w.index))
            if above.is_verb and (above.relation not in ("acl", "relcl") or any(w.is_verb for w in between)):
                break
            between.append(above)
        possessor = phrase.word.child("poss")
        if possessor and (own := self.meant.get(possessor)) and own[0].end < phrase.end:
            return own[0], possessor.last.lower
        return None, ""

    def _places(self, links: dict[Phrase, tuple[Phrase | None, str]]) -> dict[Phrase, str]:
        places = {}
        for phrase in self.phrases:
            is_own = phrase.word.child("poss") or phrase.noun.kind in ("bodyparts", "clothing")
            word = phrase.noun.beside(-1)  # "the middle bottle", but not "a middle aged man"
            if word and word.index >= phrase.start and word.lower in lexicon.REGIONS and not is_own:
                places[phrase] = lexicon.REGIONS[word.lower]
            for word in () if is_own else phrase.word.dependents(*MODIFIERS):
                if (side := lexicon.REGIONS.get(word.lower)) in ("left", "right"):
                    places[phrase] = side
        for word in self.tree:
            if (place := region(word)) and (placed := self._placed(word.head)):
                while placed.noun.kind not in ALIVE and links[placed][1] in ("in", "wearing"):
                    placed = links[placed][0] or placed  # "the man in a red shirt on the left"
                places[placed] = place
        return places

    def _placed(self, preposition: Word) -> Phrase | None:
        """The thing that "on the left" is said of. "Runs to the left" is said of none."""
        above = preposition.head
        if preposition.lower not in ("on", "in", "at") and above not in self.meant:
            return None
        before = [phrase for phrase in self.phrases if phrase.end <= preposition.index]
        if above.is_verb and not (before and before[-1].end == preposition.index):
            return next(iter(self._subjects(preposition)), None)
        return next(iter(self.meant.get(above) or before[-1:]), None)


def _first_conjunct(word: Word) -> Word:
    while word.relation == "conj" and not word.head.is_verb:
        word = word.head
    return word


def _count(phrase: Phrase) -> int | None:
    word, noun = phrase.word, phrase.noun
    plural = noun.tag in ("NNS", "NNPS") or lexicon.PRONOUNS.get(noun.lower) == "people"
    for number in word.tree[phrase.start : noun.index + 1]:
        counts = number is word or (number.head in (word, noun) and number.relation in ("nummod", "det"))
        count = lexicon.NUMBERS.get(number.lower) or (number.lower.isdecimal() and int(number.lower[:9]))
        if number.lower == "pair" and noun.kind == "clothing":
            return 1
        if counts and count and (plural or (number is word and word.tag == "CD")):
            return count
    return None if plural or word.tag in ("NNS", "NNPS") else 1


def _is_negated(word: Word) -> bool:
    """ "Without a hat", "no hat", or "not wearing a hat". "Does not kick the ball" has a ball."""
    first = _first_conjunct(word)
    determiners = {child.lower for child in word.dependents(*DETERMINERS) or first.dependents(*DETERMINERS)}
    if "no" in determiners or (first.relation == "pobj" and first.head.lower == "without"):
        return True
    return first.relation == "dobj" and bool(first.head.child("neg")) and determiners <= {"a", "an", "any"}


def _agrees(noun: str, option: list[Phrase]) -> bool:
    """Whether a pronoun that is looked for as `noun` can stand for these."""
    phrase = option[0]
    many = len(option) > 1 or _count(phrase) != 1
    if phrase.word.lower in lexicon.PRONOUNS:
        return noun == lexicon.PRONOUNS[phrase.word.lower] or (noun == "people" and many)
    if noun == "people":
        return many or phrase.noun.lemma in lexicon.COLLECTIVES or phrase.noun.lemma in ("person", "someone")
    if many:
        return False
    if noun == "object":
        return phrase.noun.kind != "people"
    other_sex = lexicon.FEMALE if noun == "man" else lexicon.MALE
    may_be_alive = phrase.noun.kind in ALIVE or phrase.word.relation in SUBJECTS
    return may_be_alive and phrase.noun.lemma not in other_sex
