"""The one table reader."""

from os import PathLike

import pandas as pd

from priorly.errors import PriorlyError


def read_table(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a CSV file."""
    try:
        with open(path, "rb") as file:
            return pd.read_csv(file)
    except OSError as error:
        raise PriorlyError(f"cannot read {path}: {error.strerror}") from None
    except pd.errors.EmptyDataError:
        raise PriorlyError(f"{path} is empty") from None
    except ValueError as error:
        raise PriorlyError(f"cannot read {path} as a table: {str(error).strip()}") from None
