import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gpbayes.spec.errors import InputError
from gpbayes.spec.model_file import read_study
from gpbayes.suites import executor, resume
from gpbayes.suites.members import plan
from gpbayes.suites.outcomes import EXIT_STATUS
from gpbayes.suites.running import Settings, run_suite
from tests.suites.tasks import pretend_check


@pytest.fixture
def models(tmp_path):
    """Write a model for each title, all on one table."""
    (tmp_path / "data.csv").write_text("t,y\n1,6\n2,8\n")

    def write(*titles, more=""):
        for title in titles:
            text = f'title = "{title}"\n[data]\nfile = "data.csv"\nx = "t"\ny = "y"\n{more}'
            (tmp_path / f"{title}.toml").write_text(text)

    return write


@pytest.fixture
def run(tmp_path):
    def run_folder(pool=None, by=None, out="out", progress=lambda _: None, **settings):
        members, notes = plan([tmp_path], read_study, by)
        chosen = Settings(tmp_path / out, task=pretend_check, **settings)
        with ThreadPoolExecutor(1) as threads:
            return run_suite(members, pool or threads, chosen, notes, progress)

    return run_folder


def rerun(suite):
    return [outcome.name for outcome in suite.outcomes if not outcome.reused]


def test_no_models_trouble_stops_another_and_each_is_reported(models, run, tmp_path):
    models("bug", "crash", "fail", "good", "inconclusive", "slow")
    models("typo", more="kernal = 1")
    with executor(jobs=1) as pool:
        suite = run(pool)
    summary = json.loads((tmp_path / "out/result.json").read_text())
    assert [(model["name"], model["verdict"]) for model in summary["models"]] == [
        *(("bug", "error"), ("crash", "error"), ("fail", "fail"), ("good", "pass")),
        *(("inconclusive", "inconclusive"), ("slow", "time limit"), ("typo", "bad input")),
    ]
    assert summary["models"][3]["worst_check"]["name"] == "noise"
    assert "in pretend_check" in suite.outcomes[0].detail

    page = (tmp_path / "out/index.html").read_text()
    assert 'href="good/report.html"' in page
    assert 'href="crash/report.html"' not in page
    assert page.count("So. Beware.") == 1
    assert "A model (fail): fail" in page
    junit = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert [junit.get(count) for count in ("tests", "failures", "errors")] == ["7", "2", "4"]
    assert junit.find("testcase[@name='fail']/failure").text == "For a reason."
    assert [part.tag for part in junit.find("testcase[@name='good']")] == ["properties"]


@pytest.mark.parametrize(
    ("titles", "status"),
    [
        (["good"], 0),
        (["good", "odd"], 5),
        (["odd", "slow"], 3),
        (["inconclusive", "elsewhere"], 2),
        (["inconclusive", "elsewhere", "fail"], 1),
        (["fail", "bug"], 4),
    ],
)
def test_the_exit_status_is_the_worst(models, run, titles, status):
    models(*titles)
    assert EXIT_STATUS[run(fail_on_findings=True).ending] == status


def test_a_rerun_repeats_only_what_changed(models, run, tmp_path):
    models("a", "b")
    assert rerun(run()) == ["a", "b"]
    written = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert rerun(run()) == []
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == written

    models("a", more='[model]\nkernel = "rbf(lengthscale=Gamma(2, 0.2))"')
    assert rerun(run()) == ["a"]
    models("a", more='[model]\nkernel = "rbf(lengthscale=Gamma(2, 0.2000001))"')
    assert rerun(run()) == ["a"]
    (tmp_path / "out/b/report.html").write_text("damaged")
    assert rerun(run()) == ["b"]
    (tmp_path / "data.csv").write_text("t,y\n1,6\n2,9\n")
    assert rerun(run()) == ["a", "b"]
    assert rerun(run(seed=1)) == ["a", "b"]


def test_a_rerun_repeats_everything_once_the_code_or_any_dependency_has_changed(
    models, run, tmp_path, monkeypatch
):
    source = tmp_path / "package/kernels.py"
    source.parent.mkdir()
    source.write_text("half = 0.5")
    monkeypatch.setattr(resume, "PACKAGE", source.parent)
    monkeypatch.setattr(resume, "software", resume.software.__wrapped__)  # As in a new process.
    models("a")
    assert [rerun(run()), rerun(run())] == [["a"], []]

    source.write_text("half = 0.6")
    assert [rerun(run()), rerun(run())] == [["a"], []]

    installed = resume._installed  # No result.json names the version of Matplotlib.
    upgraded = {"matplotlib": "99"}
    monkeypatch.setattr(resume, "_installed", lambda name: upgraded.get(name) or installed(name))
    assert [rerun(run()), rerun(run())] == [["a"], []]

    upgraded["python"] = "3.99.0"
    assert [rerun(run()), rerun(run())] == [["a"], []]
    upgraded["python"] = "3.99.1"
    assert rerun(run()) == []


def test_a_worker_process_and_its_parent_know_their_software_for_the_same(models, run):
    models("a")
    with executor(jobs=1) as pool:
        assert [rerun(run(pool)), rerun(run(pool))] == [["a"], []]


def test_a_run_that_is_stopped_keeps_its_work_and_the_next_carries_on(models, run):
    models("a", "b", "c")
    done = []

    def press_ctrl_c(outcome):
        done.append(outcome.name)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=press_ctrl_c)
    assert sorted(rerun(run()) + done) == ["a", "b", "c"]


def test_a_users_files_are_never_replaced(models, run, tmp_path):
    models("a", "b")
    for path in (tmp_path / "out/a/report.html", tmp_path / "site/index.html"):
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert [outcome.ending for outcome in run().outcomes] == ["bad input", "pass"]
    with pytest.raises(InputError, match=r"index\.html"):
        run(out="site")
    assert (tmp_path / "out/a/report.html").read_text() == "mine"
    assert (tmp_path / "site/index.html").read_text() == "mine"


def test_a_run_is_compared_with_the_one_that_it_replaces(models, run, tmp_path):
    models("a")
    with pytest.raises(InputError, match="holds no result"):
        run(against=tmp_path / "out")
    run()
    assert run(against=tmp_path / "out").outcomes[0].moved == ()
    (tmp_path / "data.csv").write_text("t,y\n1,6\n2,10\n")
    models("new")
    suite = run(against=tmp_path / "out")
    assert [bool(outcome.moved) for outcome in suite.outcomes] == [True, False]
    assert "Not compared, for want of a result in both runs: new." in suite.notes
    assert "from 7 to 8" in (tmp_path / "out/index.html").read_text()


def test_labels_stay_text_in_the_index_the_xml_and_the_names_of_folders(models, run, tmp_path):
    models("a")
    labels = ["<script>x</script>", "../../up", "a&b]]>\x1b[2J"]
    (tmp_path / "data.csv").write_text("t,y,g\n" + "".join(f"1,2,{g}\n" for g in labels))
    run(by="g")
    assert "<script>x" not in (tmp_path / "out/index.html").read_text()
    cases = ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    assert {case.get("name") for case in cases} == {g.replace("\x1b", "\ufffd") for g in labels}
    assert len(list(tmp_path.glob("out/*/report.html"))) == 3


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (("data.csv", "absent.csv"), "bad input"),
        (("[data]", "[data"), "bad input"),
        (('"a"', '"bug"'), "error"),
        (('"a"', '"slow"'), "time limit"),
        (('"a"', '"elsewhere"'), "bad input"),
    ],
)
@pytest.mark.parametrize("by", [None, "t"])
def test_a_member_without_a_verdict_leaves_no_earlier_pass(
    models, run, tmp_path, edit, verdict, by
):
    def verdicts(pattern):
        return [json.loads(p.read_text())["verdict"] for p in tmp_path.glob(f"out/{pattern}")]

    models("a", "b")
    count = len(run(by=by).outcomes) // 2
    (tmp_path / "a.toml").write_text((tmp_path / "a.toml").read_text().replace(*edit))
    run(by=by)
    assert verdicts("a*/result.json") == [verdict] * count
    assert not list(tmp_path.glob("out/a*/report.html"))
    assert verdicts("a*/previous/1/result.json") == verdicts("b*/result.json") == ["pass"] * count
    models("a")
    assert len(rerun(run(by=by))) == count
    assert verdicts("a*/result.json") == ["pass"] * count


def test_a_model_that_left_the_suite_loses_its_pass_unless_the_command_is_another(
    models, run, tmp_path
):
    models("a", "b", "c")
    run(command="first")
    for name, command in (("a", "first"), ("b", "second")):
        (tmp_path / f"{name}.toml").unlink()
        run(command=command)
    folders = ("a", "a/previous/1", "b")
    results = (
        json.loads((tmp_path / "out" / each / "result.json").read_text()) for each in folders
    )
    assert [result["verdict"] for result in results] == ["removed", "pass", "pass"]


def test_an_edited_index_or_junit_file_is_kept(models, run, tmp_path):
    models("a")
    run()
    for name in ("index.html", "junit.xml"):
        (tmp_path / "out" / name).write_text("edited")
    run()
    kept = (tmp_path / "out/previous/1" / name for name in ("index.html", "junit.xml"))
    assert [path.read_text() for path in kept] == ["edited", "edited"]


def test_no_file_of_a_suite_names_a_folder_of_this_machine(models, run, tmp_path):
    models("good")
    run()
    models("bug")
    models("lost", more='sites = "absent.csv"')
    (tmp_path / "good.toml").write_text((tmp_path / "lost.toml").read_text())
    models("fine")
    run(out="before")
    suite = run(against=tmp_path / "before")
    assert "absent.csv" in suite.outcomes[-1].message
    texts = {path.name: path.read_text() for path in tmp_path.glob("out/*.*")}
    assert "There is no file absent.csv" in texts["result.json"]
    assert 'File "tasks.py"' in texts["junit.xml"]
    for text in (*texts.values(), (tmp_path / "out/good/result.json").read_text()):
        for private in (tmp_path.name, str(Path(__file__).parents[2]), sys.base_prefix + "/"):
            assert private not in text
