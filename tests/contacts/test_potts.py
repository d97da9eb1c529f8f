import numpy as np
import pytest
from contacts.contact_cases import dense_hessian, random_alignment, unweighted
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gaugewise.analytic.contacts import divergence, onehot, pseudolikelihood
from gaugewise.analytic.contacts.laplace import pair_statistics
from gaugewise.analytic.contacts.potts import METHODS, Potts, fit_potts
from gaugewise.analytic.contacts.pseudolikelihood import PseudoLikelihood
from gaugewise.analytic.contacts.simulation import sample_potts, simulate_family
from gaugewise.core.contacts.readers import alignment_of
from gaugewise.core.errors import ConvergenceError, InputError, LimitError
from gaugewise.core.space import Space


def dense_loss(alignment, x, penalty):
    """The objective in double precision, on dense one-hot rows."""
    q, length = alignment.n_letters, alignment.length
    i, j = alignment.pairs
    centred, w = x[: length * q].reshape(length, q), x[length * q :].reshape(-1, q, q)
    full = np.zeros((length, length, q, q))
    full[i, j], full[j, i] = w, w.transpose(0, 2, 1)
    rows = np.eye(q + 1)[alignment.codes][:, :, :q]
    fields = centred - np.einsum("ijab,jb->ia", full, np.average(rows, 0, alignment.weights))
    logs = log_softmax(fields + np.einsum("ijab,njb->nia", full, rows, optimize=True), axis=2)
    drift = fields - alignment.independent_fields
    loss = -alignment.weights @ (logs * rows).sum(axis=(1, 2))
    return loss + 10 * (drift**2).sum() + penalty * (w**2).sum()


def enumerated(space):
    """Every sequence, and its one-hot pair features."""
    codes, q = space.all_codes(), space.width
    i, j = np.triu_indices(space.length, 1)
    return codes, np.eye(q * q)[codes[:, i] * q + codes[:, j]].reshape(len(codes), -1)


@pytest.mark.parametrize(
    ("letters", "length", "n_rows"),
    [
        ("protein", 6, onehot.ROWS_IN_CACHE + 50),
        ("protein", 75, 20),
        ("rna", 23, 60),
        ("ABC", 4, 30),
    ],
)
def test_pseudolikelihood_and_gradient_match_dense_finite_differences(letters, length, n_rows):
    alignment, rng = random_alignment(letters, length, n_rows), np.random.default_rng(1)
    objective = PseudoLikelihood(alignment, 2.0)
    x = rng.normal(0, 0.1, objective.size).astype(np.float32)
    gradient = np.empty_like(x)
    assert objective(x, gradient) == pytest.approx(dense_loss(alignment, x.astype(float), 2), 1e-5)
    for size in (len(x), alignment.independent_fields.size):
        step = np.pad(rng.normal(0, 1e-5, size), (0, len(x) - size))
        slope = (dense_loss(alignment, x + step, 2) - dense_loss(alignment, x - step, 2)) / 2
        assert gradient @ step == pytest.approx(slope, rel=1e-3)


def test_the_fit_is_the_optimum_that_scipy_finds():
    alignment = unweighted(random_alignment("ABC", 3, 60))
    best = minimize(lambda x: dense_loss(alignment, x, 2.0), np.zeros(36), method="L-BFGS-B").x
    assert fit_potts(alignment, penalty=2.0).couplings.ravel() == pytest.approx(best[9:], abs=5e-3)


def test_an_unconverged_fit_is_an_error(monkeypatch):
    monkeypatch.setattr(pseudolikelihood, "MAX_EVALUATIONS", 2)
    with pytest.raises(ConvergenceError):
        fit_potts(random_alignment("protein", 10, 200))


def test_weights_and_counts_match_their_definitions():
    alignment = random_alignment("AB", 10, 300)
    same = (alignment.codes[:, None] == alignment.codes).sum(axis=2)
    assert alignment.weights == pytest.approx(1 / (same >= 8).sum(axis=1))
    rows = np.eye(3)[alignment.codes][:, :, :2]
    counts = np.einsum("n,nia,njb->ijab", alignment.weights, rows, rows)[alignment.pairs]
    assert onehot.pair_counts(alignment) == pytest.approx(counts, rel=1e-6)


def test_hessian_block_is_that_of_an_enumerated_potts_model():
    alignment, penalty = unweighted(random_alignment("ABC", 3, 40, gaps=0)), 3.0
    codes, design = enumerated(alignment.space)
    base = alignment.independent_fields[np.arange(3), codes].sum(axis=1)
    counts, w = onehot.pair_counts(alignment).astype(float), np.zeros(27)
    for _ in range(20):
        p = softmax(base + design @ w)
        hessian = 40 * np.cov(design.T, aweights=p, bias=True) + penalty * np.eye(27)
        w += np.linalg.solve(hessian, counts.ravel() - 40 * p @ design - penalty * w)
    pairs, clipped = pair_statistics(counts, w, penalty)
    assert not clipped.any()
    for k in range(3):
        block = slice(9 * k, 9 * k + 9)
        assert dense_hessian(pairs, k) == pytest.approx(hessian[block, block], abs=1e-9)


def test_the_sampler_draws_from_the_enumerated_distribution():
    space, rng, n = Space.of("ABC", 3), np.random.default_rng(0), 20_000
    fields, w = rng.normal(size=(3, 3)), rng.normal(0, 0.5, (3, 3, 3))
    codes, design = enumerated(space)
    seen = np.bincount(sample_potts(space, fields, w, n).codes @ [9, 3, 1], minlength=27)

    def chi_square(w):
        expected = n * softmax(fields[np.arange(3), codes].sum(axis=1) + design @ w.ravel())
        return ((seen - expected) ** 2 / expected).sum()

    assert chi_square(w) < 26 + 4 * np.sqrt(52) < chi_square(w.transpose(0, 2, 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("alphabet", ["protein", "rna"])
def test_scores_find_planted_contacts(method, alphabet):
    alignment, structure = simulate_family(30, 1500, alphabet)
    potts, contacts = fit_potts(alignment, method), structure.distances < 8
    for scores in (potts.apc, potts.entropy_corrected):
        assert contacts[np.argsort(-scores)[:30]].mean() > 0.9 > 3 * contacts.mean()


def test_contrastive_divergence_is_near_the_optimum_of_the_enumerated_likelihood():
    space, rng, n = Space.of("ABC", 4), np.random.default_rng(0), 4000
    fields, w = rng.normal(0, 0.5, (4, 3)), rng.normal(0, 0.5, (6, 3, 3))
    alignment = unweighted(sample_potts(space, fields, w, n))
    codes, pairs = enumerated(space)
    design = np.c_[np.eye(3)[codes].reshape(81, -1), pairs]
    seen = np.bincount(alignment.codes @ [27, 9, 3, 1], minlength=81)
    centre = np.r_[alignment.independent_fields.ravel(), np.zeros(54)]
    precision, x = np.r_[np.full(12, 10.0), np.full(54, 2.0)], centre.copy()
    for _ in range(30):
        p = softmax(design @ x)
        hessian = n * np.cov(design.T, aweights=p, bias=True) + np.diag(precision)
        x += np.linalg.solve(hessian, (seen - n * p) @ design - precision * (x - centre))
    centring = np.kron(np.eye(6), np.kron(*[np.eye(3) - 1 / 3] * 2))
    sds = np.sqrt(np.diagonal(centring @ np.linalg.inv(hessian)[12:, 12:] @ centring))
    found = fit_potts(alignment, METHODS[1], penalty=2.0).couplings.ravel()
    assert np.abs(centring @ (found - x[12:]) / sds).max() < 1
    assert np.abs(centring @ (0.8 * found - x[12:]) / sds).max() > 3


def test_unsettled_contrastive_divergence_is_an_error(monkeypatch):
    monkeypatch.setattr(divergence, "TOLERANCE", 1e-3)
    with pytest.raises(ConvergenceError, match="did not settle"):
        fit_potts(random_alignment("ABC", 4, 200), METHODS[1])


def test_contrastive_divergence_keeps_each_blocks_sum_at_zero():
    couplings = fit_potts(simulate_family(12, 500, "rna")[0], METHODS[1]).couplings
    assert np.abs(couplings.mean(axis=(1, 2))).max() < 1e-4 * couplings.std()


def test_frobenius_scores_ignore_the_gauge():
    potts = fit_potts(random_alignment("rna", 5, 50))
    rng = np.random.default_rng(0)
    moved = potts.couplings + rng.normal(size=(10, 4, 1)) + rng.normal(size=(10, 1, 4))
    other = Potts(potts.alignment, potts.fields, moved, potts.penalty)
    assert other.frobenius == pytest.approx(potts.frobenius, abs=1e-5)


def test_a_single_sequence_and_a_huge_alignment_are_refused():
    with pytest.raises(InputError, match="single distinct sequence"):
        fit_potts(alignment_of(["MKVLAW"]))
    with pytest.raises(LimitError, match=r"length 30,000 needs about [\d,.]+ GB"):
        fit_potts(alignment_of(["MKV" * 10_000, "MKL" * 10_000]))
