"""The contact map."""

import numpy as np
from matplotlib.figure import Figure

from gaugewise.analytic.contacts.metrics import MIN_SEPARATION
from gaugewise.contacts.prediction import Prediction
from gaugewise.core.contacts.structures import CONTACT_DISTANCE, Structure


def plot_contacts(prediction: Prediction, structure: Structure | None = None) -> Figure:
    """Probabilities above the diagonal; below it, the top L pairs over the structure's contacts."""
    alignment = prediction.alignment
    protein = alignment.is_protein
    scores = prediction.probability if protein else prediction.potts.apc
    i, j = (alignment.positions[sites] for sites in alignment.pairs)
    first, last = i.min(), j.max()
    size = last - first + 1
    figure = Figure(figsize=(6.6, 6.2), layout="constrained")
    axes = figure.subplots()
    square = np.full((size, size), np.nan)
    square[i - first, j - first] = scores
    extent = (first - 0.5, last + 0.5, last + 0.5, first - 0.5)
    image = axes.imshow(square, "Blues", vmin=0, vmax=1 if protein else None, extent=extent)
    label = "Contact probability" if protein else "APC score"
    figure.colorbar(image, ax=axes, shrink=0.7, label=label)

    order = np.argsort(-scores, kind="stable")
    top = order[alignment.separations[order] >= MIN_SEPARATION][: alignment.length]
    area = max((340 / size) ** 2, 2)
    layers = [(top, f"Top {len(top)}", "#0072B2", "o", 0.5)]
    if structure is not None:
        distances = structure.distances
        close, far = distances < CONTACT_DISTANCE, distances >= CONTACT_DISTANCE
        layers = [
            (np.flatnonzero(close), "Structure", "0.8", "s", 1.0),
            (top[close[top]], f"Right ({close[top].sum()})", "#0072B2", "o", 0.5),
            (top[far[top]], f"Wrong ({far[top].sum()})", "#D55E00", "X", 0.7),
        ]
        if len(unknown := top[np.isnan(distances[top])]):
            layers.append((unknown, f"Unresolved ({len(unknown)})", "0.3", "o", 0.5))
    for pairs, name, colour, marker, scale in layers:
        axes.scatter(i[pairs], j[pairs], area * scale, colour, marker=marker, lw=0, label=name)
    legend = figure.legend(loc="outside lower center", ncols=len(layers), frameon=False)
    for handle in legend.legend_handles:
        handle.set(sizes=[40])  # type: ignore[union-attr]
    title = f"{alignment.n_sequences:,} sequences, effective depth {alignment.effective_depth:,.0f}"
    axes.set(xlabel="Position", ylabel="Position", title=title)
    return figure
