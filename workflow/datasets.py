"""Real data that ship with the package. `data/NOTICE` has their credit and licence."""

from importlib import resources

from gaugewise.core.measurements import Measurements
from gaugewise.core.readers import read_measurements


def pard3() -> Measurements:
    """All 8,000 variants at three sites of the antitoxin ParD3, and how well they bind ParE3.

    Measured by Lite et al. 2020, eLife 9:e60924. The wild type is DKE.
    """
    with resources.as_file(resources.files("gaugewise") / "data" / "pard3.csv.gz") as path:
        return read_measurements(path, wild_type="DKE")
