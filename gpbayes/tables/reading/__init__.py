"""Read tables as people save them, and write ones that a spreadsheet opens safely."""

from gpbayes.tables.reading.sources import Source, read_table
from gpbayes.tables.reading.table import Table
from gpbayes.tables.reading.times import parse_time
from gpbayes.tables.reading.writing import write_csv

__all__ = ["Source", "Table", "parse_time", "read_table", "write_csv"]
