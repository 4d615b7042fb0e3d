"""Training curves as an inline figure."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure

Curve = Sequence[Mapping[str, float]]

_PANELS = {"train_map_at_r": "Training species", "val_map_at_r": "Validation species"}


def curves_svg(curves_by_loss: Mapping[str, Sequence[Curve]]) -> str:
    """Draw MAP@R against the step: a colour for each loss, and a line for each seed."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (score, title) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        for number, (loss, curves) in enumerate(curves_by_loss.items()):
            for seed, curve in enumerate(curves):
                points = [(point["step"], point[score]) for point in curve if score in point]
                label = loss if seed == 0 and score.startswith("train") else None
                axes.plot(
                    *zip(*points, strict=True), color=f"C{number}", linewidth=1.2, label=label
                )
        axes.set(title=title, xlabel="Step", ylabel="MAP@R")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rovebench"}):
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
