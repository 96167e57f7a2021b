import re

from tests.assess.cases import found, judged, wave


def test_a_mistyped_value_is_named_by_its_line_and_is_the_only_finding(tmp_path):
    table = wave()
    table.loc[3, "y"] = None
    table.loc[40, "y"] = 4.5
    table.to_csv(tmp_path / "typo.csv", index=False)
    findings = found(judged(tmp_path / "typo.csv", "bayes"))
    assert list(findings) == ["outliers"]
    assert re.search(r"line 42 \(x = [\d.]+\) has 4.5 where", findings["outliers"].message)
