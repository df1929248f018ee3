"""A picture before and after its restoration."""

import numpy as np
from matplotlib.figure import Figure

from priorly.numerics.arrays import Array
from priorly.report.plots import new_figure

_MOST_SHOWN = 1500


def plot_restoration(given: Array, restored: Array, sd: Array | None) -> Figure:
    """The pictures are (height, width, 1 or 3), and are shown on one scale."""
    height = float(np.clip(4.2 * len(restored) / restored.shape[1], 1.5, 7))
    figure, axes = new_figure(1, 2 + (sd is not None), (4.2, height))
    thinned = (slice(None, None, max(restored.shape) // _MOST_SHOWN + 1),) * 2
    low, high = (
        (0, 255) if restored.dtype == np.uint8 else map(float, (restored.min(), restored.max()))
    )
    for panel, pixels, title in zip(axes, (given, restored), ("Given", "Restored"), strict=False):
        shades = np.nan_to_num((pixels[thinned].astype(float) - low) / (high - low or 1))
        panel.imshow(shades.clip(0, 1), cmap="gray", vmin=0, vmax=1)
        panel.set_title(title, fontsize=10)
    if sd is not None:
        shown = axes[2].imshow(sd[thinned], cmap="magma", vmin=0)
        figure.colorbar(shown, cax=axes[2].inset_axes((1.02, 0, 0.04, 1)))
        axes[2].set_title("Posterior SD", fontsize=10)
    for panel in axes:
        panel.set_axis_off()
    return figure
