"""The appendix's Figures 2 to 9, for any store, on one sheet."""

from pathlib import PurePosixPath
from typing import Any

from matplotlib.figure import Figure

from vog import files
from vog.data.stats import TOP
from vog.errors import UserError

FORMATS = ("png", "svg", "pdf")


def write_figures(stats: dict[str, Any], url: str) -> None:
    if (kind := PurePosixPath(url).suffix[1:].lower()) not in FORMATS:
        raise UserError(f"--figures {url} must end in one of: .{', .'.join(FORMATS)}.")
    if files.exists(url):
        raise UserError(f"{url} exists already. Delete it, or give --figures another name.")
    panels = {
        "Roles": stats["roles"],
        "Roles with a box": stats["groundable_roles"],
        "Role structures": stats["structures"],
        **{f"Lemmas of {role}": counts for role, counts in stats["top_lemmas"].items()},
    }
    figure = Figure(figsize=(18, 10), layout="constrained")
    figure.suptitle(f"Counts in the {stats['split']} split")
    for axes, (title, counts) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        labels, values = [f"{label:.40}" for label in counts][:TOP], list(counts.values())[:TOP]
        axes.bar_label(axes.barh(range(len(values)), values), fmt="{:,.0f}", padding=2, fontsize=8)
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
        axes.set(title=title, ylim=(TOP - 0.5, -0.5), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with files.create(url) as file:
        figure.savefig(file, format=kind)
