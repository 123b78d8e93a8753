"""What the two studies' commands share."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence


def print_table(
    title: str, columns: Sequence[str], rows: Mapping[str, Iterable[float]], digits: int = 2
) -> None:
    cells = {name: [f"{x:z.{digits}f}" for x in row] for name, row in rows.items()}
    lines = [("", list(columns)), *cells.items()]
    margin, width = max(map(len, rows)), max(len(cell) for _, line in lines for cell in line)
    print(title)
    for name, line in lines:
        print(f"  {name:<{margin}}", *(f"{cell:>{width}}" for cell in line), sep="  ")
    print()


def whole_number(low: int, high: int) -> Callable[[str], int]:
    """An argparse type."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


seed_number = whole_number(0, 2**32 - 1)
