"""Training curves as an inline figure."""

import io
import math
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure

Curve = Sequence[Mapping[str, float]]

_ACROSS = 2


@matplotlib.rc_context(
    {"svg.fonttype": "none", "svg.hashsalt": "rovebench", "text.parse_math": False}
)
def curves_svg(
    curves_by_method: Mapping[str, Sequence[Curve]], panels: Mapping[str, tuple[str, str]]
) -> str | None:
    """Draw the scores that have a curve, each with a title and a unit: a line for each seed."""
    logged = {score for cs in curves_by_method.values() for c in cs for p in c for score in p}
    if not (scores := [score for score in panels if score in logged]):
        return None
    down, lines = math.ceil(len(scores) / _ACROSS), {}
    figure = Figure(figsize=(9, 3.2 * down), layout="constrained")
    for place, score in enumerate(scores, 1):
        axes = figure.add_subplot(down, _ACROSS, place)
        for number, (method, curves) in enumerate(curves_by_method.items()):
            for curve in curves:
                if points := [(point["step"], point[score]) for point in curve if score in point]:
                    steps, values = zip(*points, strict=True)
                    mark = "." if len(points) == 1 else ""
                    (lines[method],) = axes.plot(steps, values, f"C{number}-{mark}", linewidth=1.2)
        axes.set(title=panels[score][0], xlabel="Step", ylabel=panels[score][1])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]
