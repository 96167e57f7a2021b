import errno
import json
from pathlib import Path

import pytest

from gpbayes import InputError
from gpbayes.records.folder import read_result, refuse_foreign, write_file, write_folder


def save(folder, text):
    write_folder(folder, {"text": text}, {"a.txt": text, "b.txt": text})


def held(folder):
    """The texts of a result's three files; one text if the result is whole."""
    return {
        (folder / "a.txt").read_text(),
        (folder / "b.txt").read_text(),
        read_result(folder)["text"],
    }


def test_a_different_result_is_kept_and_an_equal_one_is_not(tmp_path):
    for text in ("first", "first", "second", "third"):
        save(tmp_path, text)
    assert held(tmp_path) == {"third"}
    assert [held(kept) for kept in sorted((tmp_path / "previous").iterdir())] == [
        {"first"},
        {"second"},
    ]


def test_an_edit_to_a_result_is_kept_and_other_files_stay(tmp_path):
    save(tmp_path, "first")
    (tmp_path / "a.txt").write_text("edited")
    (tmp_path / "notes.txt").write_text("mine")
    save(tmp_path, "first")
    assert (tmp_path / "previous/1/a.txt").read_text() == "edited"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["a.txt", "result.json"])
def test_a_file_that_gpbayes_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"mine": true}')
    with pytest.raises(InputError, match="will not be replaced"):
        save(tmp_path, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": true}']


def test_a_full_disk_leaves_the_last_result_and_nothing_else(tmp_path):
    def fill(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path, "first")
    with pytest.raises(InputError, match="No space left"):
        write_folder(tmp_path, {}, {"a.txt": "second", "b.txt": fill})
    assert held(tmp_path) == {"first"}
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("moves", range(5))
def test_an_interruption_at_any_step_loses_nothing(tmp_path, monkeypatch, moves):
    save(tmp_path, "first")
    allowed, move = iter(range(moves)), Path.replace

    def interrupted(source, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", interrupted)
        patch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            save(tmp_path, "second")
    assert {"first"} in [held(folder) for folder in (tmp_path, *tmp_path.glob("previous/*"))]
    refuse_foreign(tmp_path, ["a.txt", "b.txt"])  # As the next run starts.
    assert held(tmp_path) == {"second" if moves else "first"}
    assert [held(kept) for kept in tmp_path.glob("previous/*")] == ([{"first"}] if moves else [])


def test_the_result_is_strict_json(tmp_path):
    write_folder(tmp_path, {"limit": float("inf"), "value": [float("nan")]}, {})
    result = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert (result["format"], result["limit"], result["value"]) == (1, None, [None])


def test_a_link_is_written_through_and_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_file(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_text() == "text"
