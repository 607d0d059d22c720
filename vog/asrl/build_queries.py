"""The paper's appendix B.1: captions are labelled, and their roles given boxes, on Ray Data."""

import json
import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from vog import files, progress
from vog.asrl.build_sources import Segment, find_mentions
from vog.data.graphs import MAX_THINGS
from vog.data.schema import Query, Role
from vog.errors import UserError
from vog.language import check_sentence, load_labeller
from vog.language.clauses import Reading, make_roles
from vog.language.graphs import make_graphs
from vog.language.written import plain
from vog.runtime import ray_session

BLOCK_CAPTIONS = 1024


@dataclass
class Labelled:
    """The segments that have a query, and an account of the rest."""

    segments: list[Segment]
    queries: list[Query]
    skipped: Counter[str]
    notes: dict[str, Any] = field(default_factory=dict)
    graphs: dict[str, dict[str, Any]] = field(default_factory=dict)  # each query's, as plain fields


def _result(segment: Segment, reading: Reading, with_graphs: bool) -> dict[str, Any]:
    mentions, lost = find_mentions(segment)
    kept = replace(reading, clauses=tuple(clause for clause in reading.clauses if not clause.fallback))
    by_verb, unused = make_roles(kept.clauses, mentions, as_paper=True)
    result = {"id": segment.id, "aligned": len(mentions), "lost": lost, "unused": len(unused)}
    if not by_verb:
        why = (
            "with only verbs that the paper removes"
            if any(clause.verb for clause in reading.clauses)
            else "without a verb that has a role"
        )
        return result | {"why": f"captions {why}"}
    if with_graphs:
        if len(reading.things) > MAX_THINGS:
            return result | {"why": f"captions that name more than {MAX_THINGS} things"}
        result["graphs"] = list(map(asdict, make_graphs(kept, mentions)))
    return result | {"queries": [[vars(role) for role in roles] for roles in by_verb]}


def _label_block(block: pa.Table, labeller: str, with_graphs: bool) -> pa.Table:
    segments = [Segment(**json.loads(text)) for text in block["segment"].to_pylist()]
    pairs = zip(segments, load_labeller(labeller).parse([one.sentence for one in segments]), strict=True)
    return pa.table({"result": [json.dumps(_result(*pair, with_graphs)) for pair in pairs]})


def _is_readable(sentence: str) -> bool:
    try:
        check_sentence(sentence)
    except UserError:
        return False
    return True


def label_segments(segments: list[Segment], labeller: str, with_graphs: bool = False) -> Labelled:
    """One query for each verb that passes the paper's filter. A segment's Nth has the id SEGMENT/N."""
    location = labeller if labeller == "rules" else files.absolute(labeller)
    readable = [segment for segment in segments if _is_readable(segment.sentence)]
    results = {}
    with ray_session(), progress.bar(desc="Labelling", unit="caption", total=len(readable)) as bar:
        import ray.data

        table = pa.table({"segment": pa.array([json.dumps(vars(one)) for one in readable], pa.string())})
        blocks = ray.data.from_arrow(table, override_num_blocks=math.ceil(len(table) / BLOCK_CAPTIONS) or 1)
        labelled = blocks.map_batches(
            partial(_label_block, labeller=location, with_graphs=with_graphs),
            batch_size=None,
            batch_format="pyarrow",
        )
        for row in labelled.iter_rows():
            result = json.loads(row["result"])
            results[result["id"]] = result
            bar.update()

    found = Labelled(
        [], [], Counter({"captions that are empty or unreadable": len(segments) - len(readable)})
    )
    for segment in readable:
        result = results[segment.id]
        found.skipped["object words that are not in their caption"] += len(result["lost"])
        found.skipped["object words that no role took"] += result["unused"]
        if "why" in result:
            found.skipped[result["why"]] += 1
            continue
        found.segments.append(segment)
        for number, roles in enumerate(result["queries"]):
            name, roles = f"{segment.id}/{number}", [Role(**role) for role in roles]
            found.queries.append(Query(name, segment.id, segment.split, plain(segment.sentence), roles))
            if with_graphs:
                found.graphs[name] = result["graphs"][number]
    if not found.queries:
        raise UserError(f"None of the {len(segments)} captions gives a query: {dict(+found.skipped)}.")
    found.notes = {
        "labeller": labeller,
        "captions": len(segments),
        "aligned_words": sum(result["aligned"] for result in results.values()),
        "unaligned_words": {one.id: lost for one in readable if (lost := results[one.id]["lost"])},
    }
    return found
