"""Line charts, as SVG."""

import io
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure

_STYLES = [("#1f2430", "-"), ("#d9730d", "-"), ("#0b8793", "--"), ("#8a63d2", ":")]


def line_chart(
    x_label: str,
    x: Sequence[float],
    series: dict[str, Sequence[float]],
    percent: bool = True,
    mark: float | None = None,
) -> bytes:
    """`mark` is an x to draw a rule at."""
    figure = Figure(figsize=(4.4, 3))
    figure.subplots_adjust(left=0.12, right=0.97, bottom=0.16, top=0.88)
    axes = figure.subplots()
    for (name, values), (colour, dashes) in zip(series.items(), _STYLES, strict=False):
        axes.plot(x, values, dashes, color=colour, label=name, marker="." if len(x) < 20 else "")
    if mark is not None:
        axes.axvline(mark, color="#999", linewidth=1)
    axes.set(xlabel=x_label, ylim=(0, 102 if percent else None))
    axes.locator_params("x", integer=all(isinstance(value, int) for value in x))
    axes.grid(color="#808080", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        ncols=4, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, columnspacing=1
    )
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "vog"}):  # the same figures make the same page
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    return svg.getvalue()
