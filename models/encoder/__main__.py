"""Train one network and show its decoding and probe error, or plot loss against width."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

lazy import torch
lazy from matplotlib.figure import Figure

from models.console import print_table, seed_number, whole_number
from models.encoder.data import (
    ALL_WIDTHS,
    INPUTS,
    TASKS,
    WIDTHS,
    Purpose,
    pairs,
    spell,
    stream,
    tokenize,
)
lazy from models.encoder.networks import Architecture
lazy from models.encoder.probe import position_errors
lazy from models.encoder.protocol import train, untrained, validation_loss

FIGURE_FORMATS = (".png", ".svg", ".pdf")


def show_network(
    seed: int, architecture: Architecture, task: str, inputs: str, texts: Sequence[str]
) -> None:
    network = train(seed, architecture, task, inputs)
    loss = validation_loss(seed, network, task, inputs)
    print(f"{architecture.kind} network, {task}, {inputs} input: validation loss {loss:.2f}\n")

    samples = pairs(stream(seed, Purpose.VALIDATION), 5, task, inputs)
    texts = texts or [spell(source) for source, _ in samples]
    print("Greedy decoding")
    for text in texts:
        print(f"  {text:>{max(map(len, texts))}} -> {network.decode(text)}")
    print()

    before = position_errors(seed, untrained(seed, architecture).encoder)
    after = position_errors(seed, network.encoder)
    rows = {probe: (before[probe], after[probe]) for probe in after}
    print_table("Position error (a constant guess scores 3.73)", ("untrained", "trained"), rows)


def plot_sweep(
    seed: int, architecture: Architecture, task: str, widths: Sequence[int], path: Path
) -> None:
    losses = {}
    for width in widths:
        sized = replace(architecture, encoder_width=width, decoder_width=width)
        losses[str(width)] = [
            validation_loss(seed, train(seed, sized, task, inputs), task, inputs)
            for inputs in INPUTS
        ]
    print_table("Validation loss by width", INPUTS, losses)

    figure = Figure(figsize=(6, 4), layout="constrained")
    title = f"{architecture.kind} network, {task}, seed {seed}"
    axes = figure.add_subplot(title=title, xlabel="width", ylabel="validation loss")
    axes.plot(widths, list(losses.values()), marker="o", label=INPUTS)
    axes.legend(title="input")
    figure.savefig(path, dpi=150)
    print(f"Wrote {path}")


def _text(text: str) -> str:
    try:
        tokenize(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _figure_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in FIGURE_FORMATS or path.is_dir():
        raise argparse.ArgumentTypeError(f"name a file ending in {', '.join(FIGURE_FORMATS)}")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}: create it first")
    return path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m models.encoder", description=__doc__)
    size, depth = whole_number(1, 256), whole_number(1, 8)
    parser.add_argument("--network", choices=("plain", "attention"), default="attention")
    parser.add_argument("--task", choices=TASKS, default="reverse")
    parser.add_argument("--seed", type=seed_number, default=0)
    parser.add_argument("--embedding", type=size, default=4, help="its size (default: 4)")
    parser.add_argument("--encoder-layers", type=depth, default=1)
    parser.add_argument("--decoder-layers", type=depth, default=1)

    one = parser.add_argument_group("one network")
    one.add_argument("--inputs", choices=INPUTS, help="default: uniform")
    one.add_argument("--encoder-width", type=size, help="default: 32")
    one.add_argument("--decoder-width", type=size, help="default: the encoder's")
    one.add_argument("--decode", nargs="+", type=_text, metavar="TEXT", help="such as abcd")

    sweep = parser.add_argument_group("the width sweep")
    sweep.add_argument("--sweep", type=_figure_path, metavar="FILE", help="plot it, in this file")
    sweep.add_argument("--all-widths", action="store_true", help="1 to 31, not nine of them")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.sweep and (args.inputs or args.encoder_width or args.decoder_width or args.decode):
        parser.error("--sweep sets inputs and widths itself: drop the options for one network")
    if args.all_widths and not args.sweep:
        parser.error("--all-widths needs --sweep FILE")

    torch.manual_seed(args.seed)  # for any of torch's own layers, and for dropout
    width = args.encoder_width or 32
    architecture = Architecture(
        kind=args.network,
        embedding=args.embedding,
        encoder_width=width,
        decoder_width=args.decoder_width or width,
        encoder_layers=args.encoder_layers,
        decoder_layers=args.decoder_layers,
    )
    if args.sweep:
        widths = ALL_WIDTHS if args.all_widths else WIDTHS
        plot_sweep(args.seed, architecture, args.task, widths, args.sweep)
    else:
        show_network(args.seed, architecture, args.task, args.inputs or "uniform", args.decode)


if __name__ == "__main__":
    main()
