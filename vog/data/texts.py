"""The extractor's frozen embeddings of a store's text, so that training needs no pretrained model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from vog.data import graphs
from vog.data.schema import Layout, Query, Role

TEXT_SCHEMA = pa.schema([("kind", pa.string()), ("text", pa.string()), ("vector", pa.list_(pa.float16()))])
Embeddings = dict[tuple[str, str], np.ndarray]  # by kind, such as "clause" or "noun", and text


def clause_of(roles: list[Role]) -> str:
    return " ".join(word for role in roles for word in role.words).lower()


def verb_of(roles: list[Role]) -> str:
    return next((role.lemmas[0] for role in roles if role.name == "V" and role.lemmas), "")


def clause_texts(query: Query) -> tuple[str, str, str]:
    """Its clause, its whole sentence, and its verb or "" for none."""
    return clause_of(query.roles), query.sentence.lower(), verb_of(query.roles)


def _noun(role: Role) -> str | None:
    return role.lemmas[0] if role.lemmas and role.name != "V" else None


def texts_of(query: Query) -> list[tuple[str, str]]:
    """What is embedded of a query: its `clause_texts`, and the head lemma of each role but the verb."""
    nouns = (("noun", noun) for noun in map(_noun, query.roles) if noun is not None)
    clause, sentence, verb = (("clause", text) for text in clause_texts(query))
    return list(dict.fromkeys([clause, sentence, verb if verb[1] else clause, *nouns]))


def all_texts(queries: Iterable[Query], tables: dict[str, pa.Table]) -> set[tuple[str, str]]:
    """What is embedded of a store's queries, and of their graphs if its extra `tables` hold them."""
    keys = {key for query in queries for key in texts_of(query)}
    if graphs.TABLE in tables:
        keys.update(
            key for graph in graphs.from_table(tables[graphs.TABLE]).values() for key in graph.texts()
        )
    return keys


def to_table(embeddings: Embeddings) -> pa.Table:
    kinds, texts = ([key[part] for key in embeddings] for part in (0, 1))
    vectors = [np.asarray(vector, np.float16) for vector in embeddings.values()]
    return pa.table([kinds, texts, vectors], schema=TEXT_SCHEMA)


def from_table(table: pa.Table) -> Embeddings:
    keys = zip(table["kind"].to_pylist(), table["text"].to_pylist(), strict=True)
    return dict(zip(keys, table["vector"].to_numpy(), strict=True))


@dataclass
class Texts:
    clauses: np.ndarray  # [Q, S] unit vectors, in the space of the segments
    sentences: np.ndarray  # [Q, S] the same; a store that lacks a sentence gives its clause
    nouns: np.ndarray  # [distinct nouns, width] unit vectors, in the space of the proposals; row 0 is zeros
    role_nouns: np.ndarray  # [A] each role's row of `nouns`

    @classmethod
    def of(cls, queries: Iterable[Query], embeddings: Embeddings, layout: Layout) -> Self:
        clauses, sentences, role_nouns = [], [], []
        rows: dict[str, int] = {}
        for query in queries:
            clauses.append(embeddings["clause", clause_of(query.roles)])
            sentences.append(embeddings.get(("clause", query.sentence.lower()), clauses[-1]))
            for noun in map(_noun, query.roles):
                role_nouns.append(0 if noun is None else rows.setdefault(noun, len(rows) + 1))
        nouns = [embeddings["noun", noun] for noun in rows]
        nouns.insert(0, np.zeros(len(nouns[0]) if nouns else layout.proposal_width - 2, np.float16))
        return cls(np.stack(clauses), np.stack(sentences), np.stack(nouns), np.array(role_nouns))

    def fields(self, queries: np.ndarray, roles: np.ndarray) -> dict[str, np.ndarray]:
        """A Batch's, for queries [B] and their role slots [B, K], in which -1 is empty."""
        return {
            "clauses": self.clauses[queries],
            "sentences": self.sentences[queries],
            "nouns": self.nouns[self.role_nouns[roles] * (roles >= 0)],
        }
