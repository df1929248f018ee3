"""`priorly restore`."""

from pathlib import Path

from priorly.cli.output import DONE, FAILED_CHECK, Json, Plot, check_outputs, print_json, write_plot


def restore(
    picture: Path,
    /,
    *,
    output: Path,
    noise: float | None = None,
    kernel: Path | None = None,
    mask: Path | None = None,
    scale: int | None = None,
    uncertainty: Path | None = None,
    plot: Plot = None,
    json: Json = False,
) -> int:
    """Denoise a picture; or deblur it, fill its holes or enlarge it.

    Args:
        picture: A PNG, JPEG or TIFF file.
        output: Write the restored picture here (.png, .jpg or .tif).
        noise: The noise's SD, in the file's own levels. By default it is inferred.
        kernel: Deblur: the blur as a picture, or as a text or .npy file of numbers.
        mask: Inpaint: a picture that is white where pixels are to be filled.
        scale: Enlarge by this whole factor.
        uncertainty: Write each pixel's posterior SD here: .tif for the numbers, .png to look at.
    """
    import numpy as np

    import priorly as pr
    from priorly.applications.images.files import Picture, format_for, read_picture, write_picture

    sources = [path for path in (picture, kernel, mask) if path is not None]
    check_outputs(sources, output=output, uncertainty=uncertainty, plot=plot)
    given = read_picture(picture)
    format_for(output, given.pixels)
    map_format = uncertainty and format_for(uncertainty, np.zeros((1, 1), np.uint8))
    result = pr.restore(
        given, noise=noise, kernel=kernel, mask=mask, scale=scale, uncertainty=bool(uncertainty)
    )
    result.save(output)
    if uncertainty is not None and (sd := result.sd) is not None:
        shown = sd if map_format == "TIFF" else np.rint(255 * sd / (sd.max() or 1)).astype(np.uint8)
        write_picture(uncertainty, Picture(shown, {}))
    write_plot(result, plot)
    if json:
        print_json(result.facts())
    else:
        print(result)
    return DONE if result.diagnostics().ok else FAILED_CHECK
