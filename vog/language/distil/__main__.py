"""Rebuilds the dictionary and the parser in vog/language/model."""

from argparse import ArgumentParser
from pathlib import Path

from vog.language.dictionary import MODEL
from vog.language.distil.student import train_parser
from vog.language.distil.tables import write_dictionary
from vog.language.distil.teacher import read_corpora, teach
from vog.language.tree import Parse


def main() -> None:
    parser = ArgumentParser("python -m vog.language.distil", description=__doc__)
    parser.add_argument("flickr", help="JSON Lines of {sentence, phrases: [{text, types}]}")
    parser.add_argument("activitynet", help="train.json of ActivityNet Captions")
    parser.add_argument("propbank", help="as for `vog roles train`")
    parser.add_argument("--cache", type=Path, default="trees.jsonl", help="keeps the teacher's trees")
    args = parser.parse_args()

    corpora = read_corpora(args.flickr, args.activitynet, args.propbank)
    sentences = [words for corpus in corpora.values() for words in corpus]
    write_dictionary(args.flickr, sentences, MODEL)
    trees = teach(sentences, args.cache)
    parses = {name: [Parse(**trees[w]) for w in corpus] for name, corpus in corpora.items()}
    print(train_parser(parses["flickr"] + parses["activitynet"], parses["propbank"], MODEL))


if __name__ == "__main__":
    main()
