import json
import shutil
from itertools import pairwise, product

import numpy as np
import pytest
from transformers import BertConfig, BertModel, BertTokenizer

from vog.cli import main
from vog.errors import UserError
from vog.language import load_labeller
from vog.language.bio import Argument, arguments, decode, tag_set
from vog.language.fit import train_tagger
from vog.language.propbank import read_examples, span_f1

NOUNS = ["man", "dogs", "girl", "cat"]


@pytest.mark.parametrize("seed", range(5))
def test_decoding_finds_the_best_valid_path(seed):
    tags = tag_set(["A", "B"])
    scores = np.random.default_rng(seed).normal(size=(4, len(tags))) + np.array([0, 0, 1, 0, 1])

    def valid(path):
        names = ["O", *(tags[tag] for tag in path)]
        return all(b[0] != "I" or a[2:] == b[2:] for a, b in pairwise(names))

    paths = filter(valid, product(range(len(tags)), repeat=4))
    assert tuple(decode(scores)) == max(paths, key=lambda path: scores[range(4), path].sum())


def test_span_f1_wants_the_role_and_both_ends_and_ignores_the_verb():
    gold = [arguments(["B-ARG0", "I-ARG0", "B-V", "B-ARG1", "B-ARG2"]), [Argument("ARG0", 0, 1)]]
    predicted = [arguments(["O", "I-ARG0", "B-V", "B-ARG1", "O"]), []]
    assert span_f1(gold, predicted) == pytest.approx(
        {"precision": 50, "recall": 25, "f1": 100 / 3, "spans": 4}
    )
    assert span_f1(gold, predicted, ["ARG1"])["f1"] == 100


@pytest.mark.parametrize(
    "frame, cause",
    [
        ({"predicate": 1, "tags": ["B-V"]}, "line 1.*predicate"),
        ({"predicate": 0, "tags": ["V"]}, "line 1.*'V' is not"),
        ({"predicate": 0, "tags": ["B-V"], "pos": "NN"}, "no frame of a verb"),
    ],
)
def test_bad_corpora_are_refused(tmp_path, frame, cause):
    (tmp_path / "a.jsonl").write_text(json.dumps({"words": ["run"], "frames": [frame]}))
    with pytest.raises(UserError, match=cause):
        read_examples(str(tmp_path / "a.jsonl"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A tiny random encoder, and sentences whose two verbs can be told apart only by the indicator."""
    folder = tmp_path_factory.mktemp("tagger")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "man", "dog", "##s", "girl", "cat", "holds", "and"]
    BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder / "encoder")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = BertConfig(vocab_size=len(pieces), max_position_embeddings=32, **sizes)
    BertModel(config).save_pretrained(folder / "encoder")
    frames = [
        {"predicate": 2, "tags": ["B-ARG0", "I-ARG0", "B-V", "B-ARG3", "I-ARG3", "O", "O", "O", "O"]},
        {"predicate": 6, "tags": ["B-ARG0", "I-ARG0", "O", "O", "O", "O", "B-V", "B-ARG3", "I-ARG3"]},
    ]
    sentences = [f"a {a} holds a {b} and holds a {b}" for a, b in product(NOUNS, repeat=2)]
    lines = [json.dumps({"words": sentence.split(), "frames": frames}) for sentence in sentences]
    (folder / "train.jsonl").write_text("\n".join(lines))
    options = ["--encoder", str(folder / "encoder"), "--epochs", "80", "--lr", "3e-3"]
    main(["roles", "train", str(folder / "train.jsonl"), "--out", str(folder / "tagger"), *options])
    return folder


def test_a_saved_tagger_scores_and_labels(trained, capsys):
    main(["roles", "score", str(trained / "train.jsonl"), "--labeller", str(trained / "tagger"), "--json"])
    assert json.loads(capsys.readouterr().out)["f1"] == 100
    labeller = load_labeller(str(trained / "tagger"))
    [frames] = labeller.label(["A man holds a cat and holds a cat"])
    assert [str(frame) for frame in frames] == ["[ARG0: A man] [V: holds] [ARG3: a cat]"] * 2
    assert str(labeller.label(["a cat"])[0][0]) == "[ARG0: a cat]"
    with pytest.raises(UserError, match="word pieces"):
        labeller.label(["A man holds a cat" + " and a cat" * 10])


def test_folders_are_neither_overwritten_nor_mistaken_for_a_labeller(trained, tmp_path):
    with pytest.raises(UserError, match="not empty"):
        train_tagger(str(trained / "train.jsonl"), str(trained), str(trained / "encoder"), 1, 1e-3)
    with pytest.raises(UserError, match="not a labeller"):
        load_labeller(str(trained / "encoder"))
    for file in (trained / "tagger").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes()[: 500 if "safe" in file.name else None])
    with pytest.raises(UserError, match="damaged"):
        load_labeller(str(tmp_path))


@pytest.mark.parametrize("name", ["tagger.safetensors", "tokenizer.json", "tagger.json"])
def test_a_flipped_bit_exits_2_and_names_the_file(trained, tmp_path, capsys, name):
    folder = shutil.copytree(trained / "tagger", tmp_path / "tagger")
    whole, rng = (folder / name).read_bytes(), np.random.default_rng(0)
    for place in rng.choice([i for i, byte in enumerate(whole) if byte not in b" \n"], 25):
        data = bytearray(whole)
        data[place] ^= 1 << rng.integers(5)
        (folder / name).write_bytes(data)
        with pytest.raises(SystemExit) as stop:
            main(["roles", "label", "A man holds a cat", "--labeller", str(folder)])
        assert stop.value.code == 2 and str(folder / name) in capsys.readouterr().err


def test_a_labeller_of_version_1_opens(trained, tmp_path):
    folder = shutil.copytree(trained / "tagger", tmp_path / "tagger")
    settings = json.loads((folder / "tagger.json").read_text())
    (folder / "tagger.json").write_text(json.dumps({key: settings[key] for key in ("roles", "encoder")}))
    sentences = ["A man holds a cat and holds a cat"]
    assert load_labeller(folder).parse(sentences) == load_labeller(trained / "tagger").parse(sentences)
