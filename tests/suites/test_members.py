from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpbayes.records.folder import write_folder
from gpbayes.spec.errors import InputError
from gpbayes.spec.model_file import read_study
from gpbayes.suites.members import folder_names, plan

MODEL = '[data]\nfile = "long.csv"\nx = "t"\ny = "y"\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "long.csv").write_text("t,site,y\n1,Oslo,5\n1,Bern,6\n2,,7\n2,Oslo,8\n")
    (tmp_path / "one.toml").write_text(MODEL)
    return tmp_path


def test_a_folder_gives_each_of_its_models_once_even_the_broken_ones(folder):
    for name in ("deep/two.toml", ".hidden/three.toml", "pyproject.toml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(MODEL)
    (two, one), _ = plan([folder, folder / "one.toml"], read_study)
    assert [(m.label, m.name) for m in (one, two)] == [("one", "one"), ("deep/two", "deep_two")]
    assert len(one.study.data) == 4
    assert "There is no file" in str(two.study)


def test_a_suites_own_output_is_not_among_its_models(folder):
    for edit in ("", "# Edited."):
        write_folder(folder / "built", {}, {"model.toml": MODEL + edit})
    write_folder(folder / "reports/one", {"resume": {}}, {"model.toml": MODEL})
    assert [member.label for member in plan([folder], read_study)[0]] == ["built/model", "one"]


def test_models_of_one_name_are_told_apart_without_their_absolute_paths(folder):
    paths = [folder / place / "one.toml" for place in ("north", "south")]
    members, _ = plan(paths, read_study)
    assert [member.label for member in members] == ["north/one", "south/one"]


def test_a_folder_without_models_is_refused(tmp_path):
    with pytest.raises(InputError, match="no model files"):
        plan([tmp_path], read_study)


def test_each_group_has_its_own_rows_to_fit_and_to_predict(folder):
    (folder / "new.csv").write_text("t,site\n3,Oslo\n4,Oslo\n")
    (folder / "one.toml").write_text(MODEL + '[predict]\nat = "new.csv"\n')
    members, notes = plan([folder / "one.toml"], read_study, by="Site")
    studies = {member.name: member.study for member in members}
    assert {name: s.data.numbers("y").tolist() for name, s in studies.items()} == {
        "Oslo": [5, 8],
        "Bern": [6],
    }
    assert studies["Oslo"].data.where(1) == "line 5"
    assert studies["Oslo"].forecast.at.numbers("t").tolist() == [3, 4]
    assert studies["Bern"].forecast.at is None
    assert notes == ['one: rows with no "Site" are left out: 1.']


def test_a_mistyped_column_of_groups_is_refused(folder):
    with pytest.raises(InputError, match='Did you mean "site"'):
        plan([folder / "one.toml"], read_study, by="sight")


@given(st.lists(st.text(min_size=1)))
@example(["../up", "/etc", "..", "a/b", "a_b", "A_B", "a_b", "NUL", "con.txt", "𝕏" * 300])
@example(["previous", "Index.html", "result.json"])
def test_any_labels_get_distinct_folders_inside_the_suite(labels):
    names = folder_names(labels)
    assert len({name.casefold() for name in names}) == len(labels)
    for name in names:
        assert PureWindowsPath(name).parts == (name,)
        assert name.lower().split(".")[0] not in ("", "nul", "con", "previous", "index", "result")
        assert len(name.encode()) <= 255


def test_a_groups_folder_does_not_depend_on_the_order_of_rows():
    assert folder_names(["a/b", "a b"]) == folder_names(["a b", "a/b"])[::-1]


def test_models_of_one_name_are_told_apart_by_their_folders(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("old", "new"):
        (folder / name).mkdir()
        (folder / name / "one.toml").write_text(MODEL)
    members, _ = plan([Path("old"), Path("new")], read_study)
    assert [member.label for member in members] == ["old/one", "new/one"]


def test_a_crash_while_reading_one_model_spares_the_others(folder):
    def load(path):
        if path.stem == "two":
            raise MemoryError
        return read_study(path)

    (folder / "two.toml").write_text(MODEL)
    (one, two), _ = plan([folder], load)
    assert len(one.study.data) == 4
    assert isinstance(two.study, MemoryError)
