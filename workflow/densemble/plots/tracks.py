"""Tracks on their hexagonal pixels, with their directions; and their shapes beside a simulation's."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from densemble.errors import InputError
from densemble.plots.style import COLOURS, figure, new_axes
from densemble.polarimetry.detector.shapes import SHAPES, measure_shapes
from densemble.tracks.batch import Tracks
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import read_chosen
from densemble.tracks.flags import NO_ANSWER, NO_AXIS, NO_CLUSTER, STRAY
from densemble.tracks.lattice import PITCH, positions

Direction = tuple[float, float, float]  # an angle in radians, and the x and y in mm that it passes through

TRUE = "True"
_CORNERS = np.radians(np.arange(30, 390, 60))
_HEXAGON = PITCH / math.sqrt(3) * np.stack([np.cos(_CORNERS), np.sin(_CORNERS)], axis=1)
_LEAST_HALF_WIDTH = 0.3  # mm


def plot_track(
    tracks: Tracks | Path | str, event: int = 0, reconstructed: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one track on its pixels, with its true direction if it is simulated.

    Args:
        tracks: Tracks in memory, or a track file.
        event: The track's row, counted from 0.
        reconstructed: The table that `reconstruct` gave for these tracks, to draw its directions too.
        ax: Where to draw; by default on a new figure.

    Returns:
        The axes.

    Example:
        >>> tracks = densemble.simulate(10, energy=6.4)
        >>> densemble.plot_track(tracks, 3).get_xlabel()
        'Detector x (mm)'
    """
    if not isinstance(tracks, Tracks):
        track = read_chosen(tracks, [event])
    elif 0 <= event < len(tracks):
        track = tracks.take(slice(event, event + 1))
    else:
        raise InputError(f"there is no event {event}; there are {len(tracks):,}, counted from 0")
    values = {name: column[0] for name, column in track.events.items()}
    if reconstructed is not None:
        if not len(rows := np.flatnonzero(np.asarray(reconstructed["event"]) == event)):
            raise InputError(f"the reconstructed table has no row for event {event}")
        values |= {name: np.asarray(reconstructed[name])[rows[0]] for name in reconstructed}
    axes = plot_directions(ax or new_axes(), track, 0, _directions(values))
    axes.set(xlabel="Detector x (mm)", ylabel="Detector y (mm)")
    if axes.lines:
        axes.legend(frameon=False)
    return axes


def plot_directions(
    axes: Axes, tracks: Tracks, event: int, directions: Mapping[str, Direction], threshold: float = 20
) -> Axes:
    """Draw one event, framed on its main cluster, with a labelled line for each direction.

    The direction labelled `TRUE` is an arrow, since the truth alone has a head.
    """
    track = tracks.take(slice(event, event + 1))
    centres = np.stack(positions(track.column, track.row), axis=1)
    shades = colormaps["Greys"](0.08 + 0.67 * track.charge / track.charge.max(initial=1))
    axes.add_collection(
        PolyCollection(
            list(centres[:, None] + _HEXAGON), facecolors=shades, edgecolors="white", linewidths=0.3
        )
    )

    cluster = main_clusters(track, threshold)
    framed = np.stack(positions(cluster.column, cluster.row), axis=1) if len(cluster.row) else centres
    low, high = (framed.min(axis=0), framed.max(axis=0)) if len(framed) else (np.zeros(2), np.zeros(2))
    (x_middle, y_middle), half = (low + high) / 2, max((high - low).max() / 2 + 2 * PITCH, _LEAST_HALF_WIDTH)
    axes.set(xlim=(x_middle - half, x_middle + half), ylim=(y_middle - half, y_middle + half), aspect="equal")
    axes.locator_params(nbins=4)

    colours = iter(COLOURS)
    for label, (angle, x, y) in directions.items():
        dx, dy = 0.6 * half * math.cos(angle), 0.6 * half * math.sin(angle)
        if label == TRUE:
            axes.arrow(
                x, y, dx, dy, head_width=0.06 * half, color="black", length_includes_head=True, zorder=3
            )
            axes.plot([x], [y], "o-", color="black", markersize=3, label=label, zorder=3)
        else:
            line = ([x - dx, x, x + dx], [y - dy, y, y + dy])
            axes.plot(*line, "o-", markevery=[1], markersize=3, color=next(colours), label=label)
    return axes


def draw_tracks(
    path: Path,
    tracks: Tracks,
    directions: Sequence[Mapping[str, Direction]],
    titles: Sequence[str],
    threshold: float = 20,
) -> None:
    """A panel for each event, with its own directions and title."""
    across = min(len(tracks), max(4, math.ceil(math.sqrt(len(tracks)))))
    down = math.ceil(len(tracks) / across)
    with figure(path, max(2.4 * across, 4), 2.4 * down + 0.6) as drawing:
        lines: dict[str, Line2D] = {}
        for event, (drawn, title) in enumerate(zip(directions, titles, strict=True)):
            axes = drawing.add_subplot(down, across, event + 1)
            plot_directions(axes, tracks, event, drawn, threshold)
            axes.set_title(title, fontsize=8)
            lines |= {str(line.get_label()): line for line in axes.lines}
        drawing.supxlabel("Detector x (mm)", fontsize=9)
        drawing.supylabel("Detector y (mm)", fontsize=9)
        if lines:
            drawing.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))


def draw_reconstructions(
    path: Path, tracks: Tracks, events: Mapping[str, np.ndarray], threshold: float = 20
) -> None:
    """A panel for each track, with the directions that its row of `events` holds."""
    columns = {**tracks.events, **events}
    rows = [{name: values[index] for name, values in columns.items()} for index in range(len(tracks))]
    draw_tracks(path, tracks, list(map(_directions, rows)), list(map(_title, rows)), threshold)


def _directions(event: Mapping[str, Any]) -> dict[str, Direction]:
    """The true direction, the moments' and the network's, as far as the event has them."""
    shown = {TRUE: ("true_phi", "true_x", "true_y")}
    if not event.get("flag", 0) & (NO_CLUSTER | NO_AXIS):
        shown |= {"Moments": ("phi_moments", "x_moments", "y_moments"), "Network": ("phi", "x", "y")}
    return {
        label: (event[phi], event[x], event[y])
        for label, (phi, x, y) in shown.items()
        if {phi, x, y} <= event.keys()
    }


def _title(event: Mapping[str, Any]) -> str:
    heading = f"Event {event['event']}"
    if "true_energy" in event:
        heading += f", true {event['true_energy']:.1f} keV"
    if event["flag"]:
        causes = {
            NO_CLUSTER: "no cluster",
            NO_AXIS: "too faint for a direction",
            STRAY: "unlike the model's tracks",
            NO_ANSWER: "no answer from the network",
        }
        return (
            f"{heading}\nflagged: {', '.join(cause for bit, cause in causes.items() if event['flag'] & bit)}"
        )
    if "weight" in event:
        return f"{heading}\nmeasured {event['energy']:.1f} keV, weight {event['weight']:.2f}"
    return f"{heading}\n{event['pha']:,} ADC, weight {event['weight_moments']:.2f}"


def draw_shapes(path: Path, real: Tracks, simulated: Tracks, threshold: int) -> None:
    """A histogram of the charge and of each shape. All but skew and curvature are logarithms."""
    tables = [np.column_stack(measure_shapes(tracks, threshold)) for tracks in (real, simulated)]
    measured, expected = (table[np.isfinite(table).all(axis=1)].T for table in tables)
    bins = int(np.clip(np.sqrt(measured.shape[1]) * 0.7, 10, 40))
    with figure(path, 9, 8) as drawing:
        panels = drawing.subplots(4, 4).ravel()
        for axes, name, seen, ours in zip(panels, ("charge", *SHAPES), measured, expected, strict=False):
            low, high = np.quantile(np.r_[seen, ours[: len(seen)]], [0.003, 0.997])
            edges = np.linspace(low, high, bins + 1)
            counts = np.histogram(seen, edges)[0]
            axes.stairs(
                np.histogram(ours, edges)[0] * len(seen) / len(ours),
                edges,
                color=COLOURS[1],
                label="simulated",
            )
            axes.errorbar(
                (edges[1:] + edges[:-1]) / 2, counts, np.sqrt(counts), fmt=".", ms=3, lw=0.8, label="real"
            )
            axes.set(xlabel=name if name in ("skew", "curvature") else f"ln {name}", ylabel="tracks")
        for axes in panels[1 + len(SHAPES) :]:
            axes.set_axis_off()
        panels[1 + len(SHAPES)].legend(*panels[0].get_legend_handles_labels(), loc="center")
