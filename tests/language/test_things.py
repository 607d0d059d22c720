"""Each kind of sentence comes in more than one wording, so that no list of words can pass."""

import pytest

from vog.errors import UserError
from vog.language import load_labeller


def read(sentence):
    return load_labeller().parse([sentence])[0]


def summary(sentence):
    """Each clause as its verb, then the things that its roles point at, with their places."""
    reading = read(sentence)
    return [
        " ".join(
            [clause.verb or "-"]
            + [f"{s.role}={reading.things[i].head}{i}" for s in clause.spans for i in s.things]
        )
        for clause in reading.clauses
    ]


@pytest.mark.parametrize(
    "sentence, expected",
    [
        ("A boy in red pushes a girl in blue.", ["push ARG0=boy0 ARG1=girl2"]),
        ("A woman in white kicks a man in green.", ["kick ARG0=woman0 ARG1=man2"]),
        ("The man with a beard drinks coffee.", ["drink ARG0=man0 ARG1=coffee2"]),
        ("The girl with a backpack paints eggs.", ["paint ARG0=girl0 ARG1=egg2"]),
        ("A dog jumps.", ["jump ARG0=dog0"]),
        ("A rabbit hops.", ["hop ARG0=rabbit0"]),
        ("the dog with a red collar that is sitting on the porch", ["sit ARG0=dog0 R-ARG0=dog0 ARG2=porch2"]),
        ("the boy in a cap who is holding a kite", ["hold ARG0=boy0 R-ARG0=boy0 ARG1=kite2"]),
        ("A boy kite surfing on a lake.", ["surf ARG0=boy0 ARGM-LOC=lake1"]),
        ("A woman ice skating in a park.", ["skate ARG0=woman0 ARGM-LOC=park1"]),
        ("A car drives past a cyclist.", ["drive ARG0=car0 ARGM-DIR=cyclist1"]),
        ("A horse walks past a barn.", ["walk ARG0=horse0 ARGM-DIR=barn1"]),
        ("a dog and a bicycle", ["- ARG0=dog0 ARG0=bicycle1"]),
        ("dog, bicycle, truck", ["- ARG0=dog0 ARG0=bicycle1 ARG0=truck2"]),
        ("cup, spoon and plate", ["- ARG0=cup0 ARG0=spoon1 ARG0=plate2"]),
        ("Two men hug.", ["hug ARG0=man0"]),
        ("A boy picks up a ball and throws it.", ["pick ARG0=boy0 ARG1=ball1", "throw ARG0=boy0 ARG1=ball1"]),
        ("A man holds a cup. He drops it.", ["hold ARG0=man0 ARG1=cup1", "drop ARG0=man0 ARG1=cup1"]),
        ("A hand lifts a bottle.", ["lift ARG0=hand0 ARG1=bottle1"]),
        ("A woman walks behind a man.", ["walk ARG0=woman0 ARGM-LOC=man1"]),
        ("man in black pulling up", ["pull ARG0=man0"]),
        ("Who holds the baby?", ["hold ARG0=person0 ARG1=baby1"]),
        ("what does the child in red hold?", ["hold ARG1=object0 ARG0=child1"]),
        ("what is beneath the child?", ["be ARG1=object0 ARG2=child1"]),
    ],
)
def test_roles_point_at_things(sentence, expected):
    assert summary(sentence) == expected


@pytest.mark.parametrize(
    "sentence, field, expected",
    [
        ("a traffic light", "words", ["traffic light"]),
        ("a hot dog beside a dog", "words", ["hot dog", "dog"]),
        ("a Doberman and a snowman", "head", ["doberman", "snowman"]),
        ("a doctor", "head", ["doctor"]),
        ("Two men hug.", "count", [2]),
        ("3 dogs chase some ducks and a goat", "count", [3, None, 1]),
        ("a group of women", "count", [None]),
        ("A man raises his right hand.", "place", [None, None]),
        ("his right hand", "place", [None]),
        ("the middle bottle", "place", ["middle"]),
        ("the man in a red shirt on the left", "place", ["left", None]),
        ("the woman without glasses", "negated", [False, True]),
        ("a boy with no shirt", "negated", [False, True]),
        ("the woman without glasses", "parent", [None, 0]),
        ("a man wearing a hat", "text", ["a man", "a hat"]),
    ],
)
def test_things(sentence, field, expected):
    assert [getattr(thing, field) for thing in read(sentence).things] == expected


@pytest.mark.parametrize(
    "sentence", ["Una mujer se maquilla los ojos.", "Ein Hund springt über den Zaun.", "犬が走る"]
)
def test_other_languages_are_refused(sentence):
    with pytest.raises(UserError, match="Only English"):
        read(sentence)
