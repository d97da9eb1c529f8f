"""Reading measurements and sequences from the tables that scientists have."""

from gaugewise.core.readers.measurements import read_measurements
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.sequences import SequenceTable, read_sequences

__all__ = ["Options", "SequenceTable", "read_measurements", "read_sequences"]
