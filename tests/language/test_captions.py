"""The default labeller on model-labelled captions. Never train on them, or tune on the fresh ones."""

from pathlib import Path

import pytest

from vog import documents
from vog.language import load_labeller


def is_right(reading, verb, agent, patient):
    for clause in reading.clauses:
        heads = {span.role: [reading.things[i].head for i in span.things] for span in clause.spans}
        found = heads.get("ARG0", []), heads.get("ARG1", [])
        # PropBank calls one who falls or stops ARG1.
        if clause.verb == verb and (found == (agent, patient) or (not patient and found == ([], agent))):
            return True
    return False


@pytest.mark.parametrize("name", ["captions.jsonl", "fresh_captions.jsonl"])
def test_verb_agent_and_patient_are_right(name):
    captions = [one for _, one in documents.read_jsonl(str(Path(__file__).with_name(name)))]
    readings = load_labeller().parse([one["sentence"] for one in captions])
    pairs = zip(readings, captions, strict=True)
    right = sum(is_right(reading, one["verb"], one["agent"], one["patient"]) for reading, one in pairs)
    print(f"{name}: {right} of {len(captions)}")
    assert right >= 0.92 * len(captions)
