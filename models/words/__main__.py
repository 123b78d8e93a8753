"""Print the tables of the word study. With no part chosen, print them all."""

import argparse
from collections.abc import Iterable, Sequence

from models.console import print_table, seed_number
from models.words.corpus import CONTEXTS, SENTENCES, WORDS, Cell, cooccurrence, index
from models.words.space import Floats, Layer, cosines, distances, groups, hand_set, one_hot
lazy from models.words.model import learn, leave_one_out


def _by_word(
    title: str, rows: Iterable[Iterable[float]], digits: int, columns: Sequence[str] = CONTEXTS
) -> None:
    print_table(title, columns, dict(zip(WORDS, rows, strict=True)), digits)


def _pairs(title: str, places: Floats) -> None:
    angles = cosines(places)
    rows = {pair: (distance, angles[pair]) for pair, distance in distances(places).items()}
    print_table(title, ("distance", "cosine"), rows, 4)


def _places(name: str, layer: Layer) -> None:
    points = " | ".join(map(", ".join, groups(layer.E)))
    _by_word(f"{name} landing points: {points}", layer.E, 2, ("h1", "h2"))
    _pairs(f"{name} pairs", layer.E)


def show_input() -> None:
    _by_word(f"Counts in {len(SENTENCES)} sentences", cooccurrence().astype(float), 0)
    _pairs("One-hot pairs", one_hot())


def show_hand() -> None:
    layer = hand_set()
    _places("Hand-set", layer)
    _by_word("Hand-set scores (a unit fires above 0)", layer.scores, 1)


def show_training(seed: int) -> None:
    layer = learn(seed)
    _places("Learned", layer)
    _by_word("Learned probabilities", layer.probabilities, 2)


def show_holdout(seed: int, cells: list[Cell]) -> None:
    names = " and ".join(f"({word}, {context})" for word, context in cells)
    for model, hidden in [("Hidden layer", 2), ("Lookup", None)]:
        layer = learn(seed, hidden=hidden, held_out=cells)
        _by_word(f"{model}, with {names} held out", layer.probabilities, 2)
    _by_word("Each cell, when it alone is held out", leave_one_out(seed), 2)


def _cell(text: str) -> Cell:
    word, _, context = text.partition(":")
    try:
        index(word, context)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"write a cell like dog:feed. {error}") from None
    return word, context


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m models.words", description=__doc__)
    parser.add_argument("--input", action="store_true", help="the counts and the one-hot space")
    parser.add_argument("--hand", action="store_true", help="the hand-set layer")
    parser.add_argument("--train", action="store_true", help="the learned layer")
    parser.add_argument(
        "--holdout",
        nargs="*",
        type=_cell,
        metavar="WORD:CONTEXT",
        help="train without these cells (default: dog:feed)",
    )
    parser.add_argument("--seed", type=seed_number, default=0, help="of the initial weights")
    args = parser.parse_args(argv)
    if len(set(args.holdout or ())) == len(WORDS) * len(CONTEXTS):
        parser.error("every cell is held out: leave at least one to train on")

    everything = not (args.input or args.hand or args.train) and args.holdout is None
    if everything or args.input:
        show_input()
    if everything or args.hand:
        show_hand()
    if everything or args.train:
        show_training(args.seed)
    if everything or args.holdout is not None:
        show_holdout(args.seed, args.holdout or [("dog", "feed")])


if __name__ == "__main__":
    main()
