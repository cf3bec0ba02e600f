import numpy as np
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose
from support import power_law

from gridfactor import ExplicitALS, ImplicitALS, InputError
from gridfactor.models.objective import Objective

pytestmark = pytest.mark.usefixtures("each_device")

X = power_law(40, 30, values=(-1, 6))
R = X.toarray()
EXACT = {"dtype": "float64", "tol": 0}


def two_iterations(estimator, data, **parameters):
    return [estimator(max_iter=n, **EXACT, **parameters).fit(data) for n in (1, 2)]


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize(("epsilon", "exponent", "k"), [(None, 0, 5), (0.3, 1, 21)])
def test_implicit_half_steps_solve_their_equations(solver, epsilon, exponent, k):
    more = {"confidence": "log", "epsilon": epsilon} if epsilon else {}
    more |= {"cg_steps": 80} if solver == "cg" else {}
    before, after = two_iterations(
        ImplicitALS,
        X,
        n_components=k,
        alpha=3,
        reg=0.2,
        reg_exponent=exponent,
        solver=solver,
        **more,
    )
    c = reference.confidence(R, 3, epsilon)
    start = before.row_factors_, before.col_factors_
    x = reference.weighted_least_squares(
        c,
        R > 0,
        (start if exponent else reference.balanced(*start))[1],
        reference.ridge(R != 0, 0.2, exponent),
    )
    y = reference.weighted_least_squares(c.T, R.T > 0, x, reference.ridge(R.T != 0, 0.2, exponent))
    assert_allclose(after.row_factors_, x, atol=1e-8)
    assert_allclose(after.col_factors_, y, atol=1e-8)
    truth = reference.implicit_objective(R, x, y, 3, 0.2, exponent, epsilon)
    assert after.history_["objective"][-1] == pytest.approx(truth, rel=1e-10)


@pytest.mark.parametrize(
    ("solver", "k", "any_tiles"),
    [("cg", 90, 512), ("cholesky", 37, 512), ("cholesky", 37, 2048)],
    indirect=["any_tiles"],
)
@pytest.mark.usefixtures("any_tiles")
def test_wide_factors_and_long_rows_solve_their_equations(solver, k):
    """Too wide for any processor's registers, and longer than a batch of entries."""
    r = np.random.default_rng(0).poisson(np.linspace(0, 2, 60), (150, 60)).astype(float)
    more = {"cg_steps": 200} if solver == "cg" else {}
    model = ImplicitALS(k, alpha=3, reg=2, solver=solver, max_iter=1, **more, **EXACT).fit(r)
    x, y = model.row_factors_, model.col_factors_
    c, ridges = reference.confidence(r.T, 3), reference.ridge(r.T != 0, 2, 0)
    assert_allclose(y, reference.weighted_least_squares(c, r.T > 0, x, ridges), atol=1e-8)
    truth = reference.implicit_objective(r, x, y, 3, 2)
    assert model.history_["objective"][-1] == pytest.approx(truth, rel=1e-10)


def test_implicit_als_starts_from_the_patterns_singular_vectors_whatever_the_values():
    """With no confidence and next to no penalty, the best fit is the SVD of the pattern."""
    rng, groups = np.random.default_rng(0), np.arange(300) % 4
    pattern = rng.random((300, 200)) < np.where(groups[:, None] == groups[:200], 0.6, 0.05)
    least = np.sum(np.linalg.svdvals(pattern)[4:] ** 2)
    r = pattern * np.exp(rng.normal(0, 3, pattern.shape))
    model = ImplicitALS(4, alpha=1e-12, reg=1e-6, max_iter=1, **EXACT).fit(r)
    assert model.history_["objective"][0] == pytest.approx(least, rel=1e-4)


def test_a_full_table_of_likes_and_dislikes_is_fitted_beyond_its_mean():
    rng = np.random.default_rng(0)
    r = np.sign(rng.normal(size=(300, 5)) @ rng.normal(size=(5, 200)))
    model = ImplicitALS(10).fit(r)
    assert np.corrcoef(r.ravel(), (model.row_factors_ @ model.col_factors_.T).ravel())[0, 1] > 0.7


def test_the_start_serves_where_k_is_past_the_patterns_rank():
    r = np.random.default_rng(0).poisson(3, (300, 200)) + 1.0
    loss = ImplicitALS(20, alpha=10, reg=1).fit(r).history_["objective"][-1]
    assert loss < 1.01 * 2 * np.sqrt(r.size)  # the penalty on the balanced factors of all ones
    assert np.abs(ImplicitALS(20).fit(-r).row_factors_).max() < 0.01


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_penalty_is_least_even_where_components_have_died(dtype):
    """No factors of a product have a smaller ‖X‖² + ‖Y‖² than twice its singular values' sum."""
    r = np.kron(np.eye(4), np.ones((60, 10))) * np.arange(1, 41)
    model = ImplicitALS(50, alpha=10, reg=0.1, dtype=dtype).fit(r)
    x, y = model.row_factors_, model.col_factors_
    least = 2 * np.linalg.svdvals(x @ y.T).sum()
    assert np.sum(x**2) + np.sum(y**2) == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reg", [1e2, 1e3, 1e4, 1e5])
def test_factors_that_a_penalty_shrinks_past_the_smallest_number_end_as_zeros(dtype, reg):
    model = ImplicitALS(16, alpha=1, reg=reg, solver="cholesky", dtype=dtype, tol=0, max_iter=300)
    assert model.fit(np.ones((30, 20))).history_["objective"][-1] == pytest.approx(2 * 600)


def test_two_cg_steps_are_the_textbooks():
    before, after = two_iterations(ImplicitALS, X, n_components=6, alpha=30, reg=0.5, cg_steps=2)
    start, y = reference.balanced(before.row_factors_, before.col_factors_)
    c, eye = reference.confidence(R, 30), 0.5 * np.eye(6)
    for i in range(len(R)):
        system, typical = y.T @ (c[i, :, None] * y) + eye, c[i].mean() * y.T @ y + eye
        x = reference.conjugate_gradients(system, y.T @ (c[i] * (R[i] > 0)), start[i], typical, 2)
        assert_allclose(after.row_factors_[i], x, atol=1e-9)


@pytest.mark.parametrize("transpose", [False, True])
def test_by_default_the_longer_rows_soon_take_one_step(transpose):
    """Which side that is shows in a half-step of the columns, the last of an iteration."""
    r, settings = R.T if transpose else R, {"alpha": 30, "reg": 0.5, "reg_exponent": 1, **EXACT}
    before, after = (
        ImplicitALS(6, max_iter=n, **settings).fit(X.T if transpose else X) for n in (2, 3)
    )
    c, x = reference.confidence(r, 30).T, after.row_factors_
    for j in np.flatnonzero(r.any(axis=0)):
        ridge, start = 0.5 * np.count_nonzero(r[:, j]) * np.eye(6), before.col_factors_[j]
        system, typical = x.T @ (c[j, :, None] * x) + ridge, c[j].mean() * x.T @ x + ridge
        steps, right = 3 if transpose else 1, x.T @ (c[j] * (r[:, j] > 0))
        y = reference.conjugate_gradients(system, right, start, typical, steps)
        assert_allclose(after.col_factors_[j], start + 1.2 * (y - start), atol=1e-9)


@pytest.mark.parametrize(("iteration", "relaxation"), [(3, 1.2), (4, 1.4), (9, 1.6)])
def test_later_cg_steps_send_the_rows_past_their_solutions(iteration, relaxation):
    settings = {"alpha": 3, "reg": 0.2, "reg_exponent": 1, "cg_steps": 80, **EXACT}
    before, after = (
        ImplicitALS(5, max_iter=n, **settings).fit(X) for n in (iteration - 1, iteration)
    )
    c, start = reference.confidence(R, 3), before.row_factors_
    ridges = [reference.ridge(known, 0.2, 1) for known in (R != 0, R.T != 0)]
    best = reference.weighted_least_squares(c, R > 0, before.col_factors_, ridges[0])
    x = start + relaxation * (best - start)
    y = reference.weighted_least_squares(c.T, R.T > 0, x, ridges[1])
    assert_allclose(after.row_factors_, x, atol=1e-8)
    assert_allclose(after.col_factors_, y, atol=1e-8)
    history = after.history_["objective"]
    assert history[-1] == pytest.approx(reference.implicit_objective(R, x, y, 3, 0.2, 1), rel=1e-10)
    assert (np.diff(history) < 0).all()


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("biases", [True, False])
def test_explicit_half_steps_solve_their_equations_and_zero_is_a_rating(solver, biases):
    ratings, known = X.copy(), R != 0
    ratings.data -= 2
    r, more = ratings.toarray(), {"cg_steps": 80} if solver == "cg" else {}
    before, after = two_iterations(
        ExplicitALS, ratings, n_components=4, reg=0.3, biases=biases, solver=solver, **more
    )
    assert after.mean_ == pytest.approx(r[known].mean())

    def solve(r, known, other, other_biases):
        other = np.c_[other, np.ones(len(other))] if biases else other
        rows = reference.weighted_least_squares(
            known, r - after.mean_ - other_biases, other, reference.ridge(known, 0.3, 0.5)
        )
        return rows[:, :4], rows[:, 4] if biases else 0

    x, row_biases = solve(r, known, before.col_factors_, getattr(before, "col_biases_", 0))
    y, col_biases = solve(r.T, known.T, x, row_biases)
    assert_allclose(after.row_factors_, x, atol=1e-8)
    assert_allclose(after.col_factors_, y, atol=1e-8)
    assert_allclose(getattr(after, "row_biases_", 0), row_biases, atol=1e-8)
    assert_allclose(getattr(after, "col_biases_", 0), col_biases, atol=1e-8)
    truth = reference.explicit_objective(r, known, after, 0.3, 0.5)
    assert after.history_["objective"][-1] == pytest.approx(truth, rel=1e-10)


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
@pytest.mark.parametrize("reg", [0, 1e-9, 1])
@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (40, 30)])
def test_factors_stay_finite_with_k_past_the_shape_and_no_penalty(solver, reg, shape):
    x = power_law(*shape)
    r, settings = x.toarray(), {"reg": reg, "solver": solver, "max_iter": 120, "tol": 0}
    implicit, explicit = (
        ImplicitALS(12, alpha=5, **settings).fit(x),
        ExplicitALS(12, **settings).fit(x),
    )
    truths = (
        reference.implicit_objective(
            r, implicit.row_factors_.astype(float), implicit.col_factors_, 5, reg
        ),
        reference.explicit_objective(r, r != 0, explicit, reg, 0.5),
    )
    for model, truth in zip((implicit, explicit), truths, strict=True):
        history = model.history_["objective"]
        assert history[-1] == pytest.approx(truth, rel=1e-3, abs=1e-2)
        assert history[-1] <= history[0] + 1e-2
        assert not model.row_factors_[~r.any(axis=1)].any()


def test_implicit_repeats_add_up_and_a_stored_zero_is_absent():
    messy = scipy.sparse.coo_array(([1, 2, 0, 4, 1], ([0, 0, 1, 1, 2], [0, 0, 0, 1, 1])))
    model = ImplicitALS(2, reg_exponent=1).fit(messy)
    assert model.summary_["changes"] == {"merged": 1, "zeros": 1}
    clean = ImplicitALS(2, reg_exponent=1).fit(np.array([[3, 0], [0, 4], [0, 1]]))
    assert_allclose(model.row_factors_, clean.row_factors_, atol=1e-6)


def test_the_last_rating_wins_and_min_value_filters():
    messy = scipy.sparse.coo_array(([5, 2, 1, 4], ([0, 0, 1, 1], [0, 0, 0, 1])))
    assert ExplicitALS(2).fit(messy).mean_ == pytest.approx(7 / 3)
    filtered = ExplicitALS(2, min_value=2).fit(messy)
    assert filtered.mean_ == 3
    assert filtered.summary_["changes"] == {"merged": 1, "below_min_value": 1}


def test_log_strengths_keep_their_precision_in_float32():
    values = np.logspace(-20, 15, 3000, dtype=np.float32)
    objective = Objective(is_implicit=True, epsilon=1, reg=0, reg_exponent=0)
    assert_allclose(objective.strength(-values), np.log1p(values.astype(float)), rtol=5e-7)


def test_defaults_follow_the_scale_of_the_values():
    assert_allclose(
        ImplicitALS(4).fit(X * 1000).row_factors_, ImplicitALS(4).fit(X).row_factors_, atol=1e-4
    )


@pytest.mark.parametrize("biases", [True, False])
@pytest.mark.parametrize("unit", [20, 1e-3, 1e-20, 1e12])
def test_explicit_defaults_predict_the_same_in_any_unit(unit, biases):
    pairs = np.repeat(np.arange(40), 30), np.tile(np.arange(30), 40)
    scaled, plain = (ExplicitALS(4, biases=biases).fit(X * s).predict(*pairs) for s in (unit, 1))
    assert_allclose(scaled["score"].to_numpy() / unit, plain["score"], atol=0.02)


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_by_default_entries_weigh_less_the_more_their_user_and_item_have(solver):
    more = {"cg_steps": 80} if solver == "cg" else {}
    model = ImplicitALS(5, max_iter=2, solver=solver, **more, **EXACT).fit(X)
    used = model.summary_["options"]
    assert (used["confidence"], used["reg_exponent"]) == ("log", 0.3)
    assert 0.2 < used["count_exponent"] <= 0.5
    c = reference.confidence(R, used["alpha"], used["epsilon"], used["count_exponent"])
    x, y = model.row_factors_, model.col_factors_
    ridges = reference.ridge(R.T != 0, used["reg"], 0.3)
    assert_allclose(y, reference.weighted_least_squares(c.T, R.T > 0, x, ridges), atol=1e-8)
    loss = (c * ((R > 0) - x @ y.T) ** 2).sum()
    loss += reference.als_penalty(R != 0, x, y, used["reg"], 0.3)
    assert model.history_["objective"][-1] == pytest.approx(loss, rel=1e-10)


@pytest.mark.parametrize("given", [{"alpha": 2}, {"reg": 2}], ids=str)
def test_alpha_or_reg_keeps_the_objective_plain_unless_more_is_asked(given):
    used = ImplicitALS(2, **given).fit(X).summary_["options"]
    assert (used["confidence"], used["count_exponent"], used["reg_exponent"]) == ("linear", 0, 0)
    used = ImplicitALS(2, count_exponent=0.4, **given).fit(X).summary_["options"]
    assert (used["confidence"], used["count_exponent"], used["reg_exponent"]) == ("linear", 0.4, 0)


def test_defaults_do_not_shrink_a_toy_matrix_to_nothing():
    r = np.kron(np.eye(2), np.ones((2, 2)))
    model = ImplicitALS(2).fit(r)
    assert_allclose(model.row_factors_ @ model.col_factors_.T, r, atol=0.4)


def test_tol_stops_at_the_first_small_gain():
    history = ImplicitALS(4, tol=1e-3, max_iter=100).fit(X).history_["objective"]
    gains = -np.diff(history) / history[:-1]
    assert gains[-1] <= 1e-3 < gains[:-1].min()


def test_overflow_is_an_error_and_never_a_model():
    with pytest.raises(InputError, match="overflowed"):
        ImplicitALS(4, alpha=1e38, reg=1).fit(X)


@pytest.mark.parametrize(("alpha", "reg"), [(3, 0.2), (1e5, 1e-3)])
def test_short_rows_are_solved_as_exactly_as_long_ones_in_float32(alpha, reg):
    x = power_law(150, 120)
    r, model = (
        x.toarray(),
        ImplicitALS(40, alpha=alpha, reg=reg, solver="cholesky", max_iter=3).fit(x),
    )
    rows, ridge = model.row_factors_.astype(float), reference.ridge(r.T != 0, reg, 0)
    best = reference.weighted_least_squares(reference.confidence(r, alpha).T, r.T > 0, rows, ridge)
    ours, least = (
        reference.implicit_objective(r, rows, y, alpha, reg, 0)
        for y in (model.col_factors_.astype(float), best)
    )
    assert ours == pytest.approx(least, rel=1e-5 if alpha < 100 else 1e-2)
    assert model.history_["objective"][-1] == pytest.approx(ours, rel=1e-4 if alpha < 100 else 0.05)


def test_the_objective_of_tiny_ratings_is_not_lost_beside_the_biases():
    ratings = power_law(60, 50) * 1e-6
    model, r = ExplicitALS(4, tol=0).fit(ratings), ratings.toarray()
    used = model.summary_["options"]
    truth = reference.explicit_objective(r, r != 0, model, used["reg"], 0.5, used["rating_unit"])
    assert model.history_["objective"][-1] / truth == pytest.approx(1, rel=3e-4)
