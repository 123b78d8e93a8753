"""The rows that every benchmark prints."""

from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: float
    peer: float | None
    unit: str


def show(rows: list[Row]) -> None:
    """Print a Markdown table. The ratio is peer / ours, so more is better."""
    print("| what | ours | peer | ratio |\n|---|---|---|---|")
    for what, ours, peer, unit in rows:
        beside = "| |" if peer is None else f"{peer:.4g} {unit} | {peer / ours:.3g}× |"
        print(f"| {what} | {ours:.4g} {unit} | {beside}", flush=True)
