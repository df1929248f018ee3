"""What `restore` gives back."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly.applications.images.files import Picture, write_picture
from priorly.applications.images.inputs import split_alpha
from priorly.inference.results import Diagnostics
from priorly.numerics.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Restoration:
    """A restored picture.

    Attributes:
        image: Of the type, and with the channels, of the picture given.
        sd: If asked for, each pixel's posterior SD, (height, width), in the picture's units.
        noise: The SD of the noise in a channel, in the picture's units.
    """

    image: Array
    sd: Array | None
    noise: float
    noise_inferred: bool
    _given: Picture
    _verdict: Diagnostics

    def diagnostics(self) -> Diagnostics:
        return self._verdict

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as PNG, JPEG or TIFF, with the colour profile and EXIF data of the file
        that was read.
        """
        write_picture(path, self._given._replace(pixels=self.image))

    def plot(self) -> "Figure":
        """The picture before and after, and the uncertainty map if there is one."""
        from priorly.report.pictures import plot_restoration

        return plot_restoration(
            split_alpha(self._given.pixels)[0], split_alpha(self.image)[0], self.sd
        )

    def facts(self) -> dict[str, Any]:
        height, width, channels = np.atleast_3d(self.image).shape
        return {
            "width": width,
            "height": height,
            "channels": channels,
            "type": self.image.dtype.name,
            "noise": self.noise,
            "noise_inferred": self.noise_inferred,
            "mean_sd": None if self.sd is None else float(self.sd.mean()),
            "diagnostics": self._verdict.as_dict(),
        }

    def __repr__(self) -> str:
        facts = self.facts()
        lines = [
            "{width} x {height} pixels, {channels} x {type}".format(**facts),
            f"Noise SD {self.noise:.3g}" + " (inferred)" * self.noise_inferred,
        ]
        if self.sd is not None:
            lines.append(
                f"Posterior SD {facts['mean_sd']:.3g} on average, {self.sd.max():.3g} at most"
            )
        return "\n".join([*lines, str(self._verdict)])
