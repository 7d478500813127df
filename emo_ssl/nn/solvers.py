"""Linear classifiers that are solved, not trained, and that choose their own regularisation on folds.

Features `x` are (windows, features), and z-scored.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

Fold = tuple[Tensor, Tensor]  # (windows,) masks of its training and its test windows

CS = tuple(float(f"{digit}e{power}") for power in range(-8, 2) for digit in (1, 3))
STRONGEST_PENALTY = 30  # per window; past it the weights only shrink, and the commonest class always wins
SHRINKAGES = torch.logspace(-2, 2.5, 10)  # added to each feature's variance of 1
WEIGHT_PENALTY = 0.1  # spreads an ensemble's weight over models that are about equally good
# The spread of calibrated logits. The lower limit keeps the classes' order where the folds show no skill.
LOGIT_SD = (0.01, 50.0)


class Problem(NamedTuple):
    """All that a solver needs besides the features."""

    label: Tensor  # (windows,)
    n_classes: int
    folds: Sequence[Fold]
    n_windows: int  # that these stand for, if they were thinned; the penalty is weighed against their summed loss
    n_trials: int


class Linear(NamedTuple):
    weight: Tensor  # (classes, features)
    bias: Tensor  # (classes,)


class LogisticPath:
    """Logistic regression by L-BFGS, in coordinates in which the problem is nearly round and takes few steps."""

    def __init__(self, x: Tensor, problem: Problem) -> None:
        self.x, (self.label, self.n_classes, self.folds, self.n_windows, _) = x, problem
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            _, singular, self.axes = torch.svd_lowrank(x, q=min(128, *x.shape), niter=1)
        self.variances = singular.square() / len(x)

    def fit(self, c: float) -> Linear:
        """The optimum on all windows; `c` is scikit-learn's inverse strength of the L2 penalty."""
        everything = torch.ones(len(self.x), 1, dtype=torch.bool)
        weight, bias = self._solve(c, everything, self._zeros(1), max_iter=300, tolerance=1e-6)
        return Linear(weight.T, bias)

    def choose(self) -> tuple[float, float]:
        """The `c` with the lowest held-out cross-entropy, and its accuracy there.

        All folds are solved together, from the strongest penalty down, each time from the last solution.
        """
        train, test = (torch.stack(masks, dim=1) for masks in zip(*self.folds, strict=True))  # (windows, folds)
        label, solution = self.label[:, None].expand_as(test)[test], self._zeros(len(self.folds))
        best_loss, best = float("inf"), (CS[-1], 0.0)
        for c in (c for c in CS if c * self.n_windows * STRONGEST_PENALTY >= 1):
            solution = self._solve(c, train, solution, max_iter=15, tolerance=1e-3)
            logits = self._logits(*solution)[test]
            loss = F.cross_entropy(logits, label).item()
            if loss < best_loss - 1e-3:  # a weaker penalty has to earn its place
                best_loss, best = loss, (c, _accuracy(logits, label))
            if loss > 1.25 * best_loss or loss < 0.01:  # past overfitting, or nothing is left to gain
                break
        return best

    def _zeros(self, n_models: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(self.x.shape[1], n_models * self.n_classes), torch.zeros(n_models * self.n_classes)

    def _logits(self, weight: Tensor, bias: Tensor) -> Tensor:
        """(windows, models, classes)"""
        return torch.addmm(bias, self.x, weight).unflatten(1, (-1, self.n_classes))

    def _solve(
        self, c: float, train: Tensor, start: tuple[Tensor, Tensor], *, max_iter: int, tolerance: float
    ) -> tuple[Tensor, Tensor]:
        """One model for each column of the (windows, models) mask `train`."""
        # Two softmax rows share the one weight vector of binary logistic regression, at half its penalty.
        penalty = (1.0 if self.n_classes == 2 else 0.5) / (c * self.n_windows)
        share = train / train.sum(dim=0, dtype=torch.float64)
        target = F.one_hot(self.label, self.n_classes)[:, None] * share[..., None]  # (windows, models, classes)
        # The curvature along each leading axis; all other directions are taken to be like the last of them.
        scale = (self.variances / self.n_classes + 2 * penalty + 1e-4).rsqrt()[:, None]
        step, bias = torch.zeros_like(start[0], requires_grad=True), start[1].clone().requires_grad_()

        def weight() -> Tensor:
            return start[0] + scale[-1] * step + self.axes @ ((scale - scale[-1]) * (self.axes.T @ step))

        def loss() -> Tensor:
            optimizer.zero_grad()
            weights = weight()
            log_p = self._logits(weights, bias).double().log_softmax(dim=2)
            value = penalty * weights.double().square().sum() - (log_p * target).sum()
            value.backward()
            return value

        optimizer = torch.optim.LBFGS(
            [step, bias], max_iter=max_iter, tolerance_grad=tolerance, history_size=10, line_search_fn="strong_wolfe"
        )
        optimizer.step(loss)
        return weight().detach(), bias.detach()


def discriminants(x: Tensor, label: Tensor, n_classes: int, shrinkages: Tensor) -> Linear:
    """Linear discriminant analysis for several shrinkages at once, as (shrinkages, classes, ...), without priors.

    It whitens by the total covariance. Scores then stay bounded, and alike between folds, with few windows too.
    """
    mean = x.mean(dim=0)
    x, members = x - mean, F.one_hot(label, n_classes).to(x.dtype)
    averaging = members / members.sum(dim=0).clamp(min=1)  # (windows, classes)
    centres = averaging.T @ x  # (classes, features)
    if x.shape[1] <= len(x):
        variances, axes = torch.linalg.eigh(x.T @ x / len(x))
        weight = centres @ axes / (variances + shrinkages[:, None, None]) @ axes.T
    else:  # the same, from the smaller matrix
        variances, axes = torch.linalg.eigh(x @ x.T / len(x))
        weight = averaging.T @ axes / (variances + shrinkages[:, None, None]) @ axes.T @ x
    return Linear(weight, -(weight * (mean + centres / 2)).sum(dim=2))


class Stack(NamedTuple):
    linear: Linear
    shares: Tensor  # (models,) of the ensemble's weight
    accuracy: float | None  # on the folds, if there are any


def stack(x: Tensor, sizes: Sequence[int], problem: Problem) -> Stack:
    """A discriminant for each block of `sizes` features, and their best weighted sum, as one calibrated classifier."""
    (label, n_classes, folds, _, n_trials), blocks = problem, x.split(list(sizes), dim=1)
    log_prior = (label.bincount(minlength=n_classes) + 0.5).log().log_softmax(dim=0)
    if folds:
        scores = torch.stack([_held_out_scores(block, label, n_classes, folds) for block in blocks])
        held_label = torch.cat([label[test] for _, test in folds])
        doubt = 1 / (n_trials + 1)  # as in Platt's scaling, flawless folds do not lead to certainty
        target = (1 - doubt) * F.one_hot(held_label, n_classes) + doubt / n_classes
        chosen, factors, shares = _weigh(scores, target, log_prior)
        # The weights flatter the windows that chose them, so each fold is scored with the others' choice.
        fold_of = torch.cat([torch.full([int(test.sum())], index) for index, (_, test) in enumerate(folds)])
        logits = torch.empty_like(target)
        for own in (fold_of == index for index in range(len(folds))):
            others = ~own if len(folds) > 1 else own
            theirs, their_factors, _ = _weigh(scores[:, :, others], target[others], log_prior)
            logits[own] = torch.tensordot(their_factors, scores[range(len(blocks)), theirs][:, own], dims=1)
        factor, _ = _calibrate(logits, target, log_prior)
        factors, accuracy = factors * factor, _accuracy(factor * logits + log_prior, held_label)
    else:
        chosen, accuracy = torch.full([len(blocks)], len(SHRINKAGES) // 2), None
        factors = shares = torch.full([len(blocks)], 1 / len(blocks))

    weights, bias = [], log_prior
    for block, index, factor in zip(blocks, chosen, factors, strict=True):
        model = discriminants(block, label, n_classes, SHRINKAGES[index, None])
        weights.append(factor * model.weight[0])
        bias = bias + factor * model.bias[0]
    return Stack(Linear(torch.cat(weights, dim=1), bias), shares, accuracy)


def _held_out_scores(x: Tensor, label: Tensor, n_classes: int, folds: Sequence[Fold]) -> Tensor:
    """(shrinkages, the folds' test windows, classes)"""
    scores = []
    for train, test in folds:
        weight, bias = discriminants(x[train], label[train], n_classes, SHRINKAGES)
        scores.append(torch.einsum("wf,scf->swc", x[test], weight) + bias[:, None])
    return torch.cat(scores, dim=1)


def _weigh(scores: Tensor, target: Tensor, log_prior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (models, shrinkages, windows, classes): each model's best shrinkage, its scores' factor, and its share."""
    factors, losses = _calibrate(scores, target, log_prior)
    models, chosen = range(len(scores)), losses.argmin(dim=1)
    factors = factors[models, chosen]
    logits = (factors[:, None, None] * scores[models, chosen]).double()
    loss = partial(_ensemble_loss, logits, target.double(), log_prior)
    start = np.full(len(scores), 1 / len(scores))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start)).x
    weights = torch.tensor(found if found.any() else start, dtype=scores.dtype)
    return chosen, factors * weights, weights / weights.sum()


def _ensemble_loss(logits: Tensor, target: Tensor, log_prior: Tensor, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The penalised cross-entropy of a weighted sum of (models, windows, classes) logits, and its gradient."""
    log_p = (torch.tensordot(torch.from_numpy(weights), logits, dims=1) + log_prior).log_softmax(dim=1)
    loss, gradient = -(target * log_p).sum(), torch.tensordot(logits, log_p.exp() - target, dims=2)
    return (
        loss.item() / len(target) + WEIGHT_PENALTY * weights @ weights,
        gradient.numpy() / len(target) + 2 * WEIGHT_PENALTY * weights,
    )


def _calibrate(scores: Tensor, target: Tensor, log_prior: Tensor) -> tuple[Tensor, Tensor]:
    """Temperature scaling, by Newton's method: the best factor for (..., windows, classes) scores, and its loss."""
    scores = (scores - scores.mean(dim=-1, keepdim=True)).mT.contiguous()  # a softmax over rows is far quicker
    spread = scores.square().mean(dim=(-2, -1), keepdim=True).sqrt().clamp(min=1e-8)
    scores, target, log_prior, factor = scores / spread, target.T, log_prior[:, None], torch.zeros_like(spread)
    wanted = (target * scores).sum(dim=-2, keepdim=True)
    for _ in range(12):
        weighted = (factor * scores + log_prior).softmax(dim=-2) * scores
        expected = weighted.sum(dim=-2, keepdim=True)
        variance = (weighted * scores).sum(dim=-2, keepdim=True) - expected.square()
        step = (wanted - expected).mean(dim=-1, keepdim=True) / variance.mean(dim=-1, keepdim=True).clamp(min=1e-6)
        factor = (factor + step).clamp(factor / 2, 2 * factor + 1).clamp(*LOGIT_SD)  # bounded, as Newton can overshoot
    loss = -(target * (factor * scores + log_prior).log_softmax(dim=-2)).sum(dim=-2).mean(dim=-1)
    return (factor / spread)[..., 0, 0], loss


def _accuracy(logits: Tensor, label: Tensor) -> float:
    return (logits.argmax(dim=1) == label).float().mean().item()
