"""Heat maps of layers by heads, and threshold curves. Both show validation, and only finished cells."""

import io
import json
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from vog.sweep.spec import dotted

_TRANSFORMERS = {"objects": "object transformer", "multimodal": "multi-modal transformer"}
_CURVES = 10  # as many as there are colours

Sweep = dict[str, Any]


def pictures(sweep: Sweep) -> dict[str, bytes]:
    """The PNG files that this sweep has the figures for, by name."""
    files = {}
    with mpl.rc_context({"text.parse_math": False}):
        for name, figure in ("heads", _heat_maps(sweep)), ("thresholds", _curves(sweep)):
            if figure:
                figure.suptitle(
                    f"Validation {sweep['choose_by']} (%). Features: {', '.join(sweep['features'])}"
                )
                figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
                files[name] = buffer.getvalue()
    return files


def _merit(sweep: Sweep, cell: dict[str, Any]) -> float:
    return cell["val"][sweep["choose_by"]]["mean"] if cell["status"] == "finished" else -np.inf


def family(sweep: Sweep, part: str) -> dict[tuple[int, int], dict[str, Any]]:
    """By (layers, heads): the most cells that differ in nothing else. Of equally many, the best."""
    families: dict[str, dict[tuple[int, int], dict[str, Any]]] = {}
    for cell in sweep["cells"]:
        rest = dotted(cell["config"])
        size = rest.pop(f"model.{part}.layers"), rest.pop(f"model.{part}.heads")
        if size[0]:
            families.setdefault(json.dumps([rest, cell["stores"]]), {})[size] = cell
    return max(
        families.values(), key=lambda f: (len(f), max(_merit(sweep, c) for c in f.values())), default={}
    )


def _heat_maps(sweep: Sweep) -> Figure | None:
    panels = {title: cells for part, title in _TRANSFORMERS.items() if len(cells := family(sweep, part)) > 1}
    if not panels:
        return None
    figure = Figure((1.5 + 4.5 * len(panels), 4), layout="constrained")
    for axes, (title, cells) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        layers, heads = (sorted(set(sizes)) for sizes in zip(*cells, strict=True))
        values = np.full((len(layers), len(heads)), -np.inf)
        for (depth, width), cell in cells.items():
            y, x = layers.index(depth), heads.index(width)
            values[y, x] = _merit(sweep, cell)
            label = f"{values[y, x]:.1f}" if cell["status"] == "finished" else cell["status"]
            axes.text(x, y, label, ha="center", va="center", bbox={"color": "white", "alpha": 0.8})
        figure.colorbar(axes.imshow(np.ma.masked_invalid(values), origin="lower", aspect="auto"))
        axes.set_title(f"{title}\nothers as in {cells[min(cells)]['label']}", fontsize="small")
        axes.set(xlabel="heads", ylabel="layers")
        axes.set_xticks(range(len(heads)), heads)
        axes.set_yticks(range(len(layers)), layers)
    return figure


def _curves(sweep: Sweep) -> Figure | None:
    cells = [cell for cell in sweep["cells"] if cell["status"] == "finished"]
    if len(sweep["thresholds"]) < 2 or not cells:
        return None
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    for rank, cell in enumerate(sorted(cells, key=lambda cell: -_merit(sweep, cell))):
        style = {"label": cell["label"]} if rank < _CURVES else {"color": "lightgrey", "zorder": 0}
        chosen = [sweep["thresholds"].index(cell["threshold"])]
        axes.plot(sweep["thresholds"], cell["curve"], marker="o", markevery=chosen, **style)
    axes.set(xlabel="threshold (the dot is the one chosen)", ylabel=sweep["choose_by"])
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    return figure
