"""Turn annotated sentences into queries: one for each verb, with the boxes on its roles."""

from vog.data.schema import Query
from vog.documents import blaming
from vog.language.clauses import Clause, Mention, find_phrase, find_role, make_roles
from vog.language.labeller import Labeller, check_sentence
from vog.language.written import plain
from vog.video.annotations import AnnotatedClip, Box, Sentence
from vog.video.clips import SampledClip


def make_queries(
    clips: list[AnnotatedClip], sampled: dict[str, SampledClip], labeller: Labeller
) -> tuple[list[Query], int]:
    """The queries, with the id CLIP/N for a clip's Nth, and how many boxed phrases are in no role."""
    sentences = [sentence for clip in clips for sentence in clip.sentences]
    for sentence in sentences:
        with blaming(sentence.where):
            check_sentence(sentence.text)
    labelled = iter(labeller.label([sentence.text for sentence in sentences]))
    queries: list[Query] = []
    unused = 0
    for clip in clips:
        first = len(queries)
        for sentence, boxes in zip(clip.sentences, sampled[clip.id].boxes, strict=True):
            frames = next(labelled)
            with blaming(sentence.where):
                by_verb, left_over = make_roles(frames, _mentions(sentence, frames, boxes))
            unused += len(left_over)
            for roles in by_verb:
                name = f"{clip.id}/{len(queries) - first}"
                queries.append(Query(name, clip.id, clip.split, plain(sentence.text), roles))
    return queries, unused


def _mentions(sentence: Sentence, frames: list[Clause], boxes: list[tuple[Box, int]]) -> list[Mention]:
    mentions: dict[tuple[int, int], Mention] = {}
    for box, frame in boxes:
        span = find_role(frames, box.role) if box.role else find_phrase(sentence.text, box.phrase or "")
        mention = mentions.setdefault(span, Mention(*span))
        mention.boxes.append(box.box)
        mention.frames.append(frame)
    return list(mentions.values())
