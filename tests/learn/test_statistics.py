import pytest
import torch
from scipy import stats

import gabora as gb
from gabora.learn.statistics import clear_differences, estimate


@pytest.mark.parametrize(("variance", "expected"), [(1, 0.06939646097), (0.0025, 0.00492812694)])
def test_the_validation_bound_has_the_lectures_values(variance, expected):
    assert gb.learn.validation_bound(10**4, 10**9, risk=0.1, variance=variance) == pytest.approx(expected)


@pytest.mark.parametrize("error", [0.02, 0.2, 0.5])
def test_the_validation_bound_holds_against_exact_binomial_tails(error):
    gap = gb.learn.validation_bound(200, 10)
    assert 10 * stats.binom.cdf(200 * (error - gap), 200, error) <= 0.05


def test_one_source_of_luck_gives_students_test():
    values = torch.randn(9, dtype=torch.float64) + 0.5
    for scores in values[None], values[:, None]:
        found = estimate(scores, torch.arange(scores.shape[1]))
        assert (found.error, found.p_value) == pytest.approx((stats.sem(values), stats.ttest_1samp(values, 0).pvalue))


def test_items_that_fail_together_count_as_one():
    by_group = torch.tensor([1.0, 0, 1, 1, 0])
    found = estimate(by_group.repeat_interleave(40)[None], torch.arange(200) // 40)
    assert (found.error, found.freedom) == pytest.approx((stats.sem(by_group), 4))


def test_equal_candidates_are_rarely_told_apart():
    def p_value():
        return estimate(0.2 * torch.randn(3, 1) + torch.randn(50) + torch.randn(3, 50), torch.arange(50)).p_value

    assert sum(p_value() < 0.05 for _ in range(400)) < 0.08 * 400
    assert estimate(torch.zeros(3, 50), torch.arange(50)).p_value == 1


@pytest.mark.parametrize("count", [1, 3, 12])
def test_items_that_all_agree_give_the_sign_test(count):
    found = estimate(torch.ones(2, count), torch.arange(count))
    assert found.p_value == pytest.approx(stats.binomtest(count, count).pvalue)


def test_many_comparisons_need_stronger_evidence():
    assert clear_differences([0.04]) == [True]
    assert clear_differences([0.04, 0.001, 0.03, 0.016]) == [False, True, False, True]
