"""Training curves as an inline figure."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure

Curve = Sequence[Mapping[str, float]]


def curves_svg(
    curves_by_method: Mapping[str, Sequence[Curve]], panels: Mapping[str, tuple[str, str]]
) -> str:
    """Draw two scores, each with a title and a unit: a colour a method, and a line a seed."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (score, (title, unit)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for number, (method, curves) in enumerate(curves_by_method.items()):
            for seed, curve in enumerate(curves):
                points = [(point["step"], point[score]) for point in curve if score in point]
                label = method if seed == 0 and score.startswith("train") else None
                axes.plot(
                    *zip(*points, strict=True), color=f"C{number}", linewidth=1.2, label=label
                )
        axes.set(title=title, xlabel="Step", ylabel=unit)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rovebench"}):
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
