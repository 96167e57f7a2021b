import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpbayes import InputError
from gpbayes.external.renames import Rename, parse_renames


@pytest.mark.parametrize(
    ("text", "theirs"),
    [
        ("s=noise", 3),
        ("s = noise ** 2", 9),
        ("s=noise^2", 9),
        ("s=1/noise**2", 1 / 9),
        ("s=noise**-2", 1 / 9),
        ("s=noise/2", 1.5),
        ("s=2*noise**2", 18),
        ("s=sqrt(noise)", 3**0.5),
        ("s=log(noise)", np.log(3)),
    ],
)
def test_each_form_gives_our_value_back(text, theirs):
    (rename,) = parse_renames(text)
    assert (rename.theirs, rename.ours) == ("s", "noise")
    assert rename.apply(np.array([theirs])) == pytest.approx(3)


def test_a_name_may_hold_the_signs_of_a_formula():
    assert parse_renames({"r": "lengthscale[km/2]**2"}) == [Rename("r", "lengthscale[km/2]", 2)]


@pytest.mark.parametrize("text", ["noise", "=noise", "s=", "s=noise**0", "s=2*log(noise)"])
def test_what_cannot_be_read_is_refused_with_examples(text):
    with pytest.raises(InputError, match="theirs=ours"):
        parse_renames(text)


@given(*[st.sampled_from([0.5, 1, 2, -1, -0.5])] * 2, *[st.sampled_from([0.5, 1, 2])] * 2)
def test_a_corrected_rename_does_as_it_says_once_pasted(old_power, power, old_factor, factor):
    old, theirs = Rename("s", "noise", old_power, old_factor), np.array([1.7])
    (pasted,) = parse_renames(str(old.corrected(power, factor)))
    assert pasted.apply(theirs) == pytest.approx(factor * old.apply(theirs) ** power, rel=1e-4)
