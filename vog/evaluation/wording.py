"""An evaluation's result in words, for the terminal, the report and a sweep's table alike."""

from typing import Any


def describe_groups(result: dict[str, Any]) -> str:
    """`groups of 4`, or `groups of 1 (15 queries) and 4 (1 query) from FILE`."""
    sizes = result["group_sizes"]
    *first, last = (
        size if len(sizes) == 1 else f"{size} ({count} {'query' if count == 1 else 'queries'})"
        for size, count in sizes.items()
    )
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"groups of {listed}" + (f" from {file}" if (file := result["groups_file"]) else "")


def remarks(result: dict[str, Any]) -> list[str]:
    """Sentences that belong beside the figures, such as how far an unfinished run got."""
    left_out = [f"Left out of the store: {n} ({why})." for why, n in result["skipped"].items() if n]
    return [*result["remarks"], *left_out]
