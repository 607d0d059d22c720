"""An evaluation's result in words, for the terminal, the report and a sweep's table alike."""

from typing import Any

TITLES = {"acc": "Acc", "sacc": "SAcc", "cons": "Cons", "vacc": "VAcc"}


def describe_interval(interval: list[float]) -> str:
    return " to ".join(f"{end:z.1f}" for end in interval)


def describe_intervals(result: dict[str, Any]) -> list[str]:
    """A sentence, or none for the validation that a run of format 1 kept."""
    if not (intervals := result.get("intervals")):
        return []
    names = {"paper.acc": "Acc", "paper.sacc": "SAcc", "top1": "top1"}
    listed = ", ".join(f"{title} {describe_interval(intervals[name])}" for name, title in names.items())
    return [f"95% intervals over videos: {listed}."]


def describe_mean(summary: dict[str, Any]) -> str:
    return f"{summary['mean']:.1f}" + ("" if summary["std"] is None else f" ± {summary['std']:.1f}")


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
