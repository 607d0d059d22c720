"""`vog roles label`, `train` and `score`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from vog.cli import Commands
from vog.errors import UserError


def add_labeller_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--labeller",
        default="rules",
        metavar="NAME_OR_DIR",
        help="rules (the default), a folder from `vog roles train`, or a .jsonl of AllenNLP's predictions",
    )


def register(commands: Commands) -> None:
    parser = commands.add(
        "roles label",
        help="show the queries of a sentence",
        example='vog roles label "A man throws a ball to a dog."',
        run=label,
    )
    parser.add_argument("sentence", metavar="SENTENCE")
    add_labeller_option(parser)

    parser = commands.add(
        "roles train",
        help="fit a Hugging Face encoder to PropBank-style data",
        example="vog roles train train.jsonl --out labellers/minilm --bf16",
        run=train,
    )
    parser.add_argument("file", metavar="FILE", help="JSON Lines of {words, frames: [{predicate, tags}]}")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder for the labeller")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", help="%(default)s")
    parser.add_argument("--epochs", type=int, default=5, help="%(default)s")
    parser.add_argument("--lr", type=float, default=3e-4, help="%(default)s; try 5e-5 for BERT-base")
    parser.add_argument("--bf16", action="store_true", help="faster only where the hardware has bfloat16")
    parser.add_argument("--seed", type=int, default=0)

    parser = commands.add(
        "roles score",
        help="span F1 of a labeller over the verbs of PropBank-style data",
        example="vog roles score dev.jsonl --roles ARG0,ARG1,ARG2,ARGM-LOC",
        run=score,
    )
    parser.add_argument("file", metavar="FILE", help="as for `vog roles train`")
    parser.add_argument("--roles", metavar="A,B", help="count only these roles")
    add_labeller_option(parser)


def label(args: Namespace) -> tuple[Any, str]:
    from vog.language import load_labeller

    [frames] = load_labeller(args.labeller).label([args.sentence])
    return {"queries": [frame.to_json() for frame in frames]}, "\n".join(map(str, frames))


def train(args: Namespace) -> tuple[Any, str]:
    from vog.language.fit import train_tagger

    result = train_tagger(args.file, args.out, args.encoder, args.epochs, args.lr, args.bf16, args.seed)
    summary = "Trained on {frames} frames in {seconds:.0f} s, to a loss of {loss:.3f}.".format(**result)
    return result, f"{summary} Use it with --labeller {args.out}"


def score(args: Namespace) -> tuple[Any, str]:
    from vog.language import load_labeller
    from vog.language.bio import VERB_ROLES
    from vog.language.propbank import read_examples, span_f1

    examples = read_examples(args.file)
    gold = [frame for example in examples for frame in example.gold]
    present = {span.role for frame in gold for span in frame} - VERB_ROLES
    roles = None if args.roles is None else {role.strip().upper() for role in args.roles.split(",")}
    if roles is not None and not roles <= present:
        known = ",".join(sorted(present))
        raise UserError(f"--roles: {args.file} has no {min(roles - present)!r} to score. It has {known}.")
    result = span_f1(gold, load_labeller(args.labeller).predict(examples), roles)
    return result, "precision {precision:.1f}  recall {recall:.1f}  F1 {f1:.1f}  ({spans} spans)".format(
        **result
    )
