"""A pick is a role's best proposal in one frame of one clip. Every metric and threshold needs only picks."""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from vog import files
from vog.data import released
from vog.data.arrays import expand, hashed
from vog.data.sampling import Groups
from vog.data.schema import MAIN_ROLES
from vog.errors import UserError
from vog.formats import Damaged

if TYPE_CHECKING:
    from vog.data.store import Store


@dataclass
class Picks:
    """The picks of Q queries, flat over their R groundable roles in order. Every query has at least one."""

    queries: np.ndarray  # [Q], and the next two, as in `Groups`
    clips: np.ndarray  # [Q, C]
    target: np.ndarray  # [Q]
    paper_clip_scores: np.ndarray  # [Q, C] by which SEP chooses a clip
    released_clip_scores: np.ndarray  # [Q, C]
    boxes: np.ndarray  # [R, C, F, 4] in each clip's own pixels
    scores: np.ndarray  # [R, C, F] probabilities; -inf where there is no pick

    def __len__(self) -> int:
        return len(self.queries)

    @classmethod
    def concatenate(cls, parts: Sequence[Picks]) -> Picks:
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def save(self, url: str) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **vars(self))
        files.write(url, buffer.getvalue())

    @classmethod
    def load(cls, url: str) -> Picks:
        data = files.read(url)
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:  # `np.load` may stop short of a checksum
                return cls(*(np.load(io.BytesIO(archive.read(f"{f.name}.npy"))) for f in fields(cls)))
        except Exception as error:  # zipfile has no one kind for a damaged archive
            raise Damaged(f"{url} is damaged: {error}. Delete it, and run the sweep again.") from None


def groundable(store: Store, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The R roles that have a box: each one's position in `queries`, and its index in `store.roles`."""
    owner, roles = expand(store.roles.offsets, queries)
    boxed = store.roles.box_offsets[roles + 1] > store.roles.box_offsets[roles]
    return owner[boxed], roles[boxed]


def pick(
    store: Store,
    groups: Groups,
    boxes: np.ndarray,
    valid: np.ndarray,
    probs: np.ndarray,
    scored_query: np.ndarray,
    scored_role: np.ndarray,
    verb_probs: np.ndarray | None,
) -> Picks:
    """Reduce a batch's probabilities [R', C, F, P] to picks among `boxes` [B, C, F, P, 4].

    Row r of `probs` is for role number `scored_role[r]` of group `scored_query[r]`. A groundable role that
    has no row gets no pick. `valid` is [B, C, F, P], and `verb_probs` [B, C].
    """
    roles = store.roles.offsets[groups.queries[scored_query]] + scored_role
    real = valid & (groups.clips >= 0)[:, :, None, None]
    probs = np.where(real[scored_query], probs, -np.inf).astype(np.float32, copy=False)
    best = probs.argmax(-1)
    scores = np.take_along_axis(probs, best[..., None], -1)
    if np.isnan(scores).any():
        raise UserError("The model's scores are NaN, so its training has diverged. Lower train.lr.")

    # GT5 lists the matching proposals first, so a tie must not go to the first.
    level = (probs == scores) & (scores > -np.inf)
    r, c, f = np.nonzero(level.sum(-1) > 1)
    corners = boxes[scored_query[r], c, f].astype(np.float32).view(np.uint32)
    lots = hashed(roles[r, None], groups.clips[scored_query[r], c, None], *np.moveaxis(corners, -1, 0))
    best[r, c, f] = ((lots | 1) * level[r, c, f]).argmax(-1)
    scores = scores[..., 0]

    owner, wanted = groundable(store, groups.queries)
    most_roles = (store.roles.offsets[groups.queries + 1] - store.roles.offsets[groups.queries]).max()
    rows = np.full((len(groups), most_roles), -1)
    rows[scored_query, scored_role] = np.arange(len(probs))
    row = rows[owner, wanted - store.roles.offsets[groups.queries[owner]]]
    picked_scores = np.full((len(wanted), *valid.shape[1:3]), -np.inf, np.float32)
    picked = np.zeros(picked_scores.shape, np.int64)
    picked_scores[row >= 0], picked[row >= 0] = scores[row[row >= 0]], best[row[row >= 0]]
    r, c, f = np.ix_(*map(range, picked.shape))
    clip_scores = _clip_scores(store, groups, rows, np.maximum(scores.max(-1), 0), verb_probs)
    return Picks(
        groups.queries,
        groups.clips,
        groups.target,
        *clip_scores,
        boxes[owner[r], c, f, picked],
        picked_scores,
    )


def _clip_scores(
    store: Store, groups: Groups, rows: np.ndarray, best: np.ndarray, verb_probs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """SEP's `paper` and `released` scores. `rows` [B, K] places each role in `best` [R', C], or is -1."""
    owner, roles = expand(store.roles.offsets, groups.queries)
    place = roles - store.roles.offsets[groups.queries[owner]]
    is_main, is_verb = np.zeros((2, *rows.shape), bool)
    is_main[owner, place] = np.isin(store.roles.names[roles], MAIN_ROLES)
    is_verb[owner, place] = store.roles.names[roles] == "V"
    terms = np.zeros((*rows.shape, best.shape[1]))  # [B, K, C]
    terms[rows >= 0] = best[rows[rows >= 0]]

    def mean(used: np.ndarray) -> np.ndarray:
        total, count = (terms * used[..., None]).sum(1), used.sum(1, keepdims=True)
        if verb_probs is not None:
            total, count = total + verb_probs, count + 1
        return np.where(groups.clips >= 0, total / np.maximum(count, 1), -np.inf)

    places = np.arange(rows.shape[1])
    if verb_probs is not None:  # the authors put the verb's score in slot 0 if V comes too late
        is_verb = places == is_verb[:, : released.MOST_ROLES].argmax(1, keepdims=True)
    return mean((rows >= 0) & is_main), mean((rows >= 0) & (places < released.MOST_ROLES) & ~is_verb)


def predictions(store: Store, picks: Picks) -> Iterator[dict[str, Any]]:
    """A record for each query: its group, and every pick of its groundable roles."""
    row = 0
    for index, clips in zip(picks.queries.tolist(), picks.clips.tolist(), strict=True):
        query = store.query(index)
        names = [store.clip_ids[clip] for clip in clips if clip >= 0]
        roles = []
        for role in query.roles:
            if role.boxes:
                scores, boxes = picks.scores[row].tolist(), picks.boxes[row].astype(float).round(2).tolist()
                found = [
                    {"clip": names[c], "frame": f, "box": boxes[c][f], "score": scores[c][f]}
                    for c, f in np.argwhere(picks.scores[row] > -np.inf).tolist()
                ]
                roles.append({"role": role.name, "text": " ".join(role.words), "boxes": found})
                row += 1
        yield {
            "query": query.id,
            "sentence": query.sentence,
            "target": query.clip,
            "clips": names,
            "roles": roles,
        }


def write_predictions(store: Store, picks: Picks, outcomes: list[dict[str, Any]], url: str) -> None:
    records = zip(predictions(store, picks), outcomes, strict=True)
    data = "".join(json.dumps(record | {"outcome": outcome}) + "\n" for record, outcome in records).encode()
    if files.exists(url) and (files.size(url) != len(data) or files.read(url) != data):
        raise UserError(f"{url} exists, with other content. Remove it, or name another file.")
    files.write(url, data)
