import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorly as pr


def test_a_union_priced_above_its_parts_loses_for_sure():
    book = pr.dutch_book({"A": 0.3, "B": 0.2, "A or B": 0.6}, stake=10, impossible=["A and B"])
    assert not book.coherent
    assert book.sure_loss == pytest.approx(1)
    assert book.bets.tolist() == pytest.approx([-10, -10, 10])
    assert book.nearest.tolist() == pytest.approx([0.3 + 1 / 30, 0.2 + 1 / 30, 0.6 - 1 / 30])


@given(st.integers(0, 10), st.integers(0, 10), st.integers(0, 100))
def test_beliefs_are_coherent_exactly_when_they_obey_the_product_rule(a, b, both):
    book = pr.dutch_book({"A": a / 10, "B | A": b / 10, "A and B": both / 100})
    assert book.coherent == (a * b == both)
    assert pr.dutch_book({"A": a / 10, "B given A": b / 10, "A and B": a * b / 100}).coherent
    near = book.nearest
    assert near["A"] * near["B | A"] == pytest.approx(near["A and B"], abs=1e-9)
    assert ((near - book.beliefs) ** 2).sum() <= ((a * b - both) / 100) ** 2 + 1e-6
    for first, second in [(0, 0), (1, 0), (1, 1)]:
        gains = [first - a / 10, first * (second - b / 10), first * second - both / 100]
        assert book.bets @ gains <= -book.sure_loss + 1e-9


def test_a_condition_of_probability_zero_hides_nothing():
    book = pr.dutch_book({"C": 0, "A | C": 0.7, "not A | C": 0.7})
    assert book.sure_loss == pytest.approx(0.4)
    assert book.nearest.tolist() == pytest.approx([0, 0.5, 0.5], abs=1e-3)
    assert pr.dutch_book({"C": 0, "A | C": 0.7, "not A | C": 0.3}).coherent


@pytest.mark.parametrize(
    ("beliefs", "message"),
    [
        ({"A": 1.2}, "1.2"),
        ({"f(A)": 0.1}, "cannot read"),
        ({"A | B and not B": 0.1}, "never hold"),
        ({f"x{i}": 0.1 for i in range(40)}, "up to 16"),
    ],
)
def test_bad_input_is_named(beliefs, message):
    with pytest.raises(pr.PriorlyError, match=message):
        pr.dutch_book(beliefs)
