"""Files as people save and type them give the clean file's result, or the line and the cause."""

import json
from dataclasses import replace

import pytest
from factories import random_records, write_store
from hypothesis import given, settings
from hypothesis import strategies as st

from vog import documents
from vog.data.groups import evaluation_groups
from vog.data.schema import Layout
from vog.errors import UserError
from vog.recipes import load_config
from vog.video.annotations import read_annotations


def save(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return str(path)


@given(st.lists(st.dictionaries(st.text(',]}#/"\\\n a'), st.lists(st.text(',]}#/"\\\n a'))), max_size=3))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_records_read_alike_however_they_are_laid_out(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "records"
    lines = [json.dumps(record) for record in records]
    for text in (
        json.dumps(records, indent=1),
        "\r".join(json.dumps(record, indent=1) for record in records),
        "```json\n# mine\n" + "\n".join(line[:-1] + ", }" for line in lines) + "\n```",
        "[" + "".join(f"{line},\n  // why\n" for line in lines) + "]",
    ):
        assert [record for _, record in documents.read_jsonl(save(path, text))] == records


def test_json_lines_keep_their_numbers(tmp_path):
    url = save(tmp_path / "a", '{"a": "x\u2028y"}\r\n\n\ufeff{"b": 2}', "utf-8-sig")
    assert list(documents.read_jsonl(url)) == [(1, {"a": "x\u2028y"}), (3, {"b": 2})]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("{}\n{", "utf-8", "line 2 is not valid JSON"),
        ("[1, 2]", "utf-8", "line 1 is not a JSON object"),
        ('[\n {"a": 1},\n {"a": 2}', "utf-8", "line 3 .* ends inside its array"),
        ('{}\n{"a": 1, "a": 2}', "utf-8", "line 2 .* 'a' is repeated"),
        ('{}\n{"a": "é"}', "cp1252", "line 2 is not UTF-8"),
    ],
)
def test_bad_json_lines_are_named(tmp_path, text, encoding, message):
    with pytest.raises(UserError, match=message):
        list(documents.read_jsonl(save(tmp_path / "a", text, encoding)))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\n# Mine\r\ndata:\r\n    strategy: TEMP \r\n\r\ntrain:\r\n    lr: 1e-3\r\n",
        "```yaml\ndata.strategy:\xa0temp\ntrain.lr: 0.001\n```",
        "base: VOGNet\ndata.strategy: Temp\ntrain.lr: '0.001'",
        '{"data": {"strategy": "temp"}, "train": {"lr": 1.0E-3}}',
        "model: {objects: &same {heads: 3}, multimodal: *same}\ndata.strategy: temp\ntrain: {lr: .001}",
    ],
)
def test_a_recipe_may_be_spelt_in_many_ways(tmp_path, text):
    clean = load_config("vognet", ["data.strategy=temp", "train.lr=0.001"])
    assert load_config(save(tmp_path / "r.yaml", text)) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n\tlr: 1\n  epochs: 2", "line 2 .*Indent with spaces"),
        ("seed: 1\ntrain:\n  epoch: 1", "line 3: the setting train.epoch"),
        ("seed: 1\ntrain:\n  lr: 0,001", "line 3: the setting train.lr"),
        ("seed: 1\ntrain:\n  epochs: 0", "line 3: train.epochs=0 is not possible"),
        ("train.lr: 1\ntrain:\n  lr: 2", "line 3: train.lr is also set on line 1"),
        ("{train.lr: 1, train: {lr: 2}}", "line 1: train.lr is also set"),
        ("seed: 1\nbase:", "line 2: base has no value"),
        ("seed: 1\nseed: 2", "line 2 .*duplicate key"),
    ],
)
def test_a_mistake_in_a_recipe_names_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"r\.yaml, {message}"):
        load_config(save(tmp_path / "r.yaml", text))


def test_annotations_as_windows_and_pandas_write_them(tmp_path):
    box = {"phrase": "a man", "box": [1.0, 2.0, 3.0, 4.0]}
    clean = {
        "id": "7",
        "video": "v/a.mp4",
        "split": "val",
        "sentence": "a man",
        "boxes": [box | {"frame": 2}],
    }
    typed = {"ID": 7, "Video": ".\\v\\a.mp4", "Split": "Val ", "Sentence": "a man", "End": None}
    typed["Boxes"] = [box | {"Frame": 2.0, "time": None, "box": ["1", "2", "3.0", "4"]}]
    (first,), (second,) = (read_annotations(save(tmp_path / "a", json.dumps(x))) for x in (clean, typed))
    assert repr(first) == repr(second)
    typed |= {"Split": "Validation", "start": "", "annotator": "A. N. Other"}
    assert repr(
        read_annotations(
            save(tmp_path / "a", json.dumps([typed], indent=1).replace("[\n", "[", 1), "utf-16")
        )[0]
    ) == repr(first)


SHEET = """My boxes;;
ID;Video;Split;Sentence;Phrase;Time;X1;Y1;X2;Y2;During start;During end;Notes
7;a.mp4;val;"A man; a dog";a man;0,5;1,5;2;3;4;0;2;blurred
8;b.mp4;val;Rain;;;;;;;;;
;;;;;;;;;;;;
7;a.mp4;Validation;"A man; a dog";a dog;1;5;6;1.200,5;1 400;0,0;2;
"""


def test_annotations_from_a_spreadsheet(tmp_path):
    first, second = read_annotations(save(tmp_path / "a.csv", SHEET, "utf-8-sig"))
    [sentence] = first.sentences
    assert (first.id, sentence.text, sentence.during) == ("7", "A man; a dog", (0, 2))
    assert [(box.span, box.time, box.box) for box in sentence.boxes] == [
        ((0, 5), 0.5, (1.5, 2, 3, 4)),
        ((7, 12), 1, (5, 6, 1200.5, 1400)),
    ]
    assert second.sentences[0].boxes == []
    for old, new, message in (
        ("5;6;", "5;;", "line 6: box"),
        ("1.200,5", "1.200", "line 6: .* ambiguous"),
        ("Rain;", "Rain;;;;;;;;;;x", "line 4 has more cells"),
    ):
        with pytest.raises(UserError, match=message):
            read_annotations(save(tmp_path / "a.csv", SHEET.replace(old, new)))


def test_groups_may_give_ids_as_numbers(tmp_path):
    layout = Layout({"name": "random"}, 1, 1, 1, 1)
    clips, queries, features = random_records(layout, 5)
    store = write_store(
        tmp_path / "store",
        layout,
        [replace(clip, id=clip.id[1:]) for clip in clips],
        [replace(query, clip=query.clip[1:]) for query in queries],
        {name[1:]: one for name, one in features.items()},
    )
    url = save(tmp_path / "groups", '{"Target": 3, "Clips": [4, 3]}')
    assert evaluation_groups(store, "val", 4, "cs", file=url).clips.tolist() == [[4, 3]]
