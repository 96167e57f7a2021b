import pytest

from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.reading import read_table


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and read it as a table."""

    def save_and_read(content, wanted=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), wanted)

    return save_and_read


@pytest.fixture
def column(saved):
    """Save cells as the column v of a tab-separated file."""

    def save_cells(*cells, **options):
        return saved("id\tv\n" + "".join(f"1\t{cell}\n" for cell in cells), ["v"], **options)

    return save_cells
