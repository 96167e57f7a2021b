"""Read tables as people save them, and write ones that a spreadsheet opens safely."""

from gpbayes.tables.reading.sources import Source, read_table
from gpbayes.tables.reading.table import Table
from gpbayes.tables.reading.writing import write_csv

__all__ = ["Source", "Table", "read_table", "write_csv"]
