"""Prints results."""

from __future__ import annotations

from collections.abc import Sequence


def print_table(title: str, header: str, rows: Sequence[str]) -> None:
    """A Markdown table, from rows whose cells are separated by "|"."""
    cells = [row.split("|") for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print(
            "| "
            + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            + " |"
        )
