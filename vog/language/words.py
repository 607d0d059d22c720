"""Cutting a sentence into words, as the Penn Treebank does."""

import re
from collections.abc import Iterable
from itertools import accumulate

STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
SENTENCE_ENDS = (".", "!", "?")
LETTER = r"[\w\u0300-\u036f]"  # an accent may follow its letter as a character of its own
WORD = re.compile(
    rf"""\d+(?:[.,:/]\d+)+
    | (?:[a-z]\.){{2,}} | (?:mrs?|ms|dr|st|vs)\.
    | {LETTER}+(?=n't\b) | n't\b | '(?:s|m|re|ve|ll|d)\b | can(?=not\b)
    | [od]'{LETTER}+ | {LETTER}+
    | \.+ | -+ | \S""",
    re.IGNORECASE | re.VERBOSE,
)
CLITIC = re.compile(r"[.,!?;:)%-]+|n't|'(s|m|re|ve|ll|d)?", re.IGNORECASE)


def tokenize(sentence: str) -> list[str]:
    """Only spaces are dropped, and each other character stays one, so `offsets` can find the words again."""
    return WORD.findall(sentence.translate(STRAIGHT_QUOTES))


def offsets(sentence: str, words: Iterable[str]) -> list[tuple[int, int]]:
    """The character span of each word, where the words are the sentence without its spaces."""
    places = [i for i, letter in enumerate(sentence) if not letter.isspace()]
    ends = list(accumulate(map(len, words)))
    return [(places[start], places[end - 1] + 1) for start, end in zip([0, *ends], ends, strict=False)]


def sentence_starts(words: list[str]) -> list[int]:
    return [0, *(i for i in range(1, len(words)) if words[i - 1] in SENTENCE_ENDS and words[i][0].isalnum())]
