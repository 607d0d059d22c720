import subprocess
import sys
from itertools import combinations, product

import numpy as np
import pytest

from vog.language import load_labeller
from vog.language.dictionary import MODEL
from vog.language.distil.variations import Variations, tidy
from vog.language.parser import best_trees, shipped_parser

CAPTIONS = [
    "A man in a hat throws a ball to a dog .",
    "Two girls are running on the grass .",
    "A woman is rock climbing .",
    "The boys hold red flags in a park .",
]


def is_projective_tree(heads):
    roots = [i for i, head in enumerate(heads) if head == i]
    ends = list(range(len(heads)))
    for _ in heads:
        ends = [heads[i] for i in ends]
    arcs = [sorted((i, -1 if head == i else head)) for i, head in enumerate(heads)]
    crossed = any(a < c < b < d or c < a < d < b for (a, b), (c, d) in combinations(arcs, 2))
    return len(roots) == 1 and set(ends) == set(roots) and not crossed


@pytest.mark.parametrize("length", range(1, 6))
def test_decoding_finds_the_best_projective_tree(length):
    scores = np.random.default_rng(length).normal(size=(8, length, length))
    trees = list(filter(is_projective_tree, product(range(length), repeat=length)))
    best = [list(max(trees, key=lambda heads: one[range(length), heads].sum())) for one in scores]
    assert best_trees(scores) == best


def test_a_reading_does_not_depend_on_its_batch():
    labeller = load_labeller()
    assert labeller.parse(CAPTIONS * 2) == [labeller.parse([one])[0] for one in CAPTIONS * 2]


def test_variations_are_trees():
    parses = shipped_parser().parse([(caption.split(), ()) for caption in CAPTIONS])
    variations = Variations((tidy(parse)[1] for parse in parses), seed=0)
    for _ in range(300):
        parse = variations.make()
        assert is_projective_tree(parse.heads) and parse.relations.count("ROOT") == 1


def test_parsing_needs_no_other_model():
    code = "import sys, vog.language as l; l.load_labeller().parse(['A dog jumps.']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"spacy", "transformers"} & set(loaded)
    assert sum(file.stat().st_size for file in MODEL.iterdir()) < 8e6
