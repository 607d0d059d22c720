import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from vog.cli import main
from vog.data.schema import MAIN_ROLES
from vog.errors import UserError
from vog.language import load_labeller
from vog.language.clauses import Mention, find_phrase, find_role, make_roles
from vog.language.dictionary import dictionary
from vog.language.propbank import read_examples, span_f1
from vog.language.words import tokenize
from vog.language.written import plain

TABLE_1 = (
    "A woman is seen speaking to the camera while holding up various objects and begins brushing her hair."
)


def clauses_of(sentence, labeller="rules"):
    return load_labeller(labeller).label([sentence])[0]


def test_the_appendix_s_sentence_gives_its_three_queries(capsys):
    main(["roles", "label", TABLE_1, "--json"])
    queries = json.loads(capsys.readouterr().out)["queries"]
    assert [query["verb"] for query in queries] == ["speaking", "holding", "brushing"]
    speaking, holding, brushing = ({role["role"]: role["text"] for role in q["roles"]} for q in queries)
    assert (speaking["ARG0"], speaking["ARG2"]) == ("A woman", "to the camera")
    assert holding == {"ARG0": "A woman", "V": "holding", "ARGM-DIR": "up", "ARG1": "various objects"}
    assert brushing == {"ARG0": "A woman", "V": "brushing", "ARG1": "her hair"}


@pytest.mark.parametrize(
    "sentence, expected",
    [
        ("The ball is thrown by a boy.", "[ARG1: The ball] [V: thrown] [ARG0: by a boy]"),
        ("A man lifts a box and drops it.", "[ARG0: A man] [V: drops] [ARG1: it]"),
        ("A boy holding a bat smiles.", "[ARG0: A boy] [V: holding] [ARG1: a bat]"),
        ("A girl tries to catch a frisbee.", "[ARG0: A girl] [V: catch] [ARG1: a frisbee]"),
        ("She tells the boy to kick the ball.", "[ARG0: the boy] [V: kick] [ARG1: the ball]"),
        ("We meet a boy who wears a hat.", "[ARG0: a boy] [R-ARG0: who] [V: wears] [ARG1: a hat]"),
        ("A man bends to take a ball.", "[ARG0: A man] [V: bends] [ARGM-PRP: to take a ball]"),
        ("Give the dog a bone", "[V: Give] [ARG2: the dog] [ARG1: a bone]"),
        ("A man pushes a box in a room", "[ARG0: A man] [V: pushes] [ARG1: a box] [ARGM-LOC: in a room]"),
        ("boy in green waving flags", "[ARG0: boy in green] [V: waving] [ARG1: flags]"),
        ("boy in black running", "[ARG0: boy in black] [V: running]"),
        (
            "A man in white pushes a person in black.",
            "[ARG0: A man in white] [V: pushes] [ARG1: a person in black]",
        ),
        ("A MAN THROWS A BALL", "[ARG0: A MAN] [V: THROWS] [ARG1: A BALL]"),
        ("  A man\u2019s  dog jumps. The café owner waves", "[ARG0: The café owner] [V: waves]"),
        ("A man runs. A dog on the grass.", "[ARG0: A dog on the grass]"),
        ("a red sports car", "[ARG0: a red sports car]"),
        ("a man in a red shirt", "[ARG0: a man in a red shirt]"),
        ("a man in a red boxing ring.", "[ARG0: a man in a red boxing ring]"),
        ("the dog is on the sofa", "[ARG1: the dog] [V: is] [ARG2: on the sofa]"),
        ("[arg1 a ball] is [V:hit ] by [ARG0: a bat]", "[ARG1: a ball] [V: hit] [ARG0: a bat]"),
    ],
)
def test_constructions(sentence, expected):
    assert expected in map(str, clauses_of(sentence))


@pytest.mark.parametrize(
    "sentence, verb, heads",
    [
        ("A group of men stood on top of the tables.", "stand", ["man", "table"]),
        ("girl in white shirt and pink shorts catching a frisbee", "catch", ["girl", "frisbee"]),
        ("[ARG0: two women] [V: waves] [ARG1: flags]", "wave", ["woman", "flag"]),
        ("two red bottles on a shelf", "", ["bottle"]),
    ],
)
def test_lemmas(sentence, verb, heads):
    [frame] = clauses_of(sentence)
    assert (frame.verb, [span.head for span in frame.spans if span.head]) == (verb, heads)


@pytest.mark.parametrize(
    "sentence, cause",
    [
        (" ... ", "empty"),
        ("a " * 1001, "limit is 2000"),
        ("a \udcff man", "Unicode"),
        ("[ARG0: a man [V: runs]", "Cannot read"),
        ("[AGENT: a man] [V: runs]", "Cannot read"),
        ("[ARG0: ] [V: runs]", "Cannot read"),
        ("[ARG0: he] [V: runs] [V: jumps]", "at most one"),
    ],
)
def test_bad_sentences_are_refused(sentence, cause):
    with pytest.raises(UserError, match=cause):
        clauses_of(sentence)


WORDS = ["a", "man", "İs", "DOG", "kicking", "throws", "and", "in", "that", "can't", "\u201c", ".", "\n", " "]


@given(st.lists(st.sampled_from(WORDS) | st.text(st.characters(exclude_characters="["), max_size=4)))
def test_any_text_gives_ordered_spans_of_itself(words):
    sentence = " ".join(words).encode(errors="ignore").decode()
    assume(any(map(str.isalnum, sentence)) and dictionary().is_english(tokenize(sentence)))
    frames = clauses_of(sentence)
    assert frames
    for frame in frames:
        edges = [edge for span in frame.spans for edge in (span.start, span.end)]
        assert edges and edges == sorted(edges)
        for span in frame.spans:
            assert "".join(span.words) == "".join(sentence[span.start : span.end].split())


def test_plain_removes_markup():
    assert plain("[ARG0: a man]  [V: throws] it") == "a man throws it"


def boxed(sentence, *phrases, **options):
    """Each phrase's box is in the frame of its number."""
    mentions = [Mention(*find_phrase(sentence, text), [[0, 0, 1, 1]], [n]) for n, text in enumerate(phrases)]
    queries, unused = make_roles(clauses_of(sentence), mentions, **options)
    return [{role.name: role.frames for role in roles if role.boxes} for roles in queries], len(unused)


def test_a_role_takes_its_head_s_box_and_a_clause_takes_none():
    sentence = "A woman's son in a cap sings while holding a guitar."
    expected = [{"ARG0": [1]}, {"ARG0": [1], "ARG1": [2]}]
    assert boxed(sentence, "a WOMAN", "son", "a  guitar") == (expected, 1)
    assert boxed(sentence, "guitar", as_paper=True)[0][0] == {"ARGM-TMP": [0]}
    with pytest.raises(UserError, match="not in the sentence"):
        find_phrase(sentence, "man")


def test_a_box_for_a_role_reaches_every_verb_of_that_noun():
    frames = clauses_of("A man falls and drops a cup.")
    queries, _ = make_roles(frames, [Mention(*find_role(frames, "arg0"), [[0, 0, 1, 1]], [0])])
    assert [[role.lemmas for role in roles if role.boxes] for roles in queries] == [[["man"]], [["man"]]]
    assert find_role(clauses_of("A man falls."), "ARG0") == (2, 3)
    with pytest.raises(UserError, match="no role 'ARG2'"):
        find_role(frames, "ARG2")


def test_allennlp_predictions_replace_the_rules(tmp_path):
    verbs = [{"tags": ["O", "O", "O", "O", "B-V", "O"]}, {"tags": ["O", "B-ARG3", "I-ARG3", "O", "O", "B-V"]}]
    record = {"words": [" ", "The", "dog", "here", "is", "running"], "verbs": verbs}
    path = tmp_path / "predictions.jsonl"
    path.write_text(json.dumps(record))
    [frame] = clauses_of("The  dog here is running", str(path))
    assert (str(frame), frame.verb) == ("[ARG3: The  dog] [V: running]", "run")
    with pytest.raises(UserError, match="no prediction for 'A cat'"):
        clauses_of("A cat", str(path))
    (tmp_path / "short.jsonl").write_text(json.dumps(record | {"words": ["The"]}))
    with pytest.raises(UserError, match=r"line 1.*one tag for each"):
        load_labeller(str(tmp_path / "short.jsonl"))


def test_the_rules_keep_their_score(test_data):
    examples = read_examples(str(test_data / "data/srl_ewt/dev.jsonl.gz"))
    gold = [frame for example in examples for frame in example.gold]
    assert span_f1(gold, load_labeller().predict(examples), MAIN_ROLES)["f1"] >= 71
