"""Calibration: a person's statistics, fixed once from a short recording, and with labels a read-out of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from emo_ssl.data.alignment import Alignment, fit_whitening, shrunk
from emo_ssl.data.calibration import FEWEST_WINDOWS
from emo_ssl.data.windows import UNLABELLED, Windows
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.inference.adaptation import shortfall_of
from emo_ssl.inference.card import Calibration, Card
from emo_ssl.inference.inputs import NewTrial
from emo_ssl.inference.network import LEAST_PROBABILITY, Network, transformed
from emo_ssl.inference.scoring import windows_of
from emo_ssl.methods.base import Stage, Transformation
from emo_ssl.methods.modules import SessionScaling
from emo_ssl.methods.transforms import spread
from emo_ssl.names import listing, name_key

READOUT_PENALTY = 0.1  # against the summed loss, so the more windows there are, the further the read-out may move


def calibrate(
    card: Card, network: Network, trials: Sequence[NewTrial], *, use_labels: bool
) -> tuple[Card, Network, tuple[str, ...]]:
    """The personal model's parts, and notes."""
    if len(people := {trial.subject for trial in trials}) > 1:
        raise UserError(f"A calibration is one person's, but the manifest lists {listing(sorted(people))}. Keep one.")
    windows, good_s, notes = windows_of(card, trials)
    names = np.array([name_key(trial.label or trial.marker) for trial in trials])
    keys = [name_key(name) for name in card.classes]
    classes = np.array([keys.index(name) if name in keys else UNLABELLED for name in names])
    on = _aligning_trials(card, trials, names, classes)
    unknown = dict.fromkeys(
        trials[n].label or trials[n].marker for n in np.flatnonzero(~on & (classes == UNLABELLED)).tolist()
    )
    left_out = ""  # a misspelt label is then the true cause of a refusal
    if unknown:
        notes.append(
            f"Left out the trials that are not labelled with a class: {listing(name or '(blank)' for name in unknown)}."
        )
        left_out = f" {notes[-1]}"
    windows = replace(windows, label=classes[windows.trial])
    windows = windows[on[windows.trial] | (windows.label != UNLABELLED)]
    if not use_labels:
        windows = windows.without_labels()

    lacking = [name for code, name in enumerate(card.classes) if code not in windows.label]
    has_labels = len(lacking) < len(card.classes)
    if lacking and not card.adapts:
        raise UserError(
            "This model has no statistics of a person to fix, so its calibration needs labelled trials of every class, "
            f"and these lack {listing(lacking)}.{left_out} Label them with --labels, a manifest or --markers. "
            "To calibrate without labels, train with alignment=embedding."
        )
    if card.adapts and not card.align_on:
        used = [n for n in good_s.index if on[n]]
        shortfall = shortfall_of(card, [trials[n] for n in used], good_s[used].tolist()) if used else "no class"
        if not shortfall and has_labels and len(card.classes) - len(lacking) < (card.session_classes or len(keys)):
            shortfall = f"no trial of {listing(lacking)}"
        if shortfall:
            raise UserError(
                f"This model was trained on whole sessions, so its calibration must hold the classes "
                f"({listing(card.classes)}) in about equal shares, but it has {shortfall}.{left_out} Give a recording "
                "of each, or name the trials of a long one with --markers, --annotations or a manifest. To calibrate "
                "on one state alone, train with align_on=CLASS."
            )
    if card.adapts and (n_windows := on[windows.trial].sum()) < FEWEST_WINDOWS:
        raise UserError(
            f"A calibration needs at least {FEWEST_WINDOWS} good windows of {card.preprocessing.window_s:g} s"
            f"{f' of {card.align_on}' if card.align_on else ''}, and this has {n_windows}. Record for longer."
        )
    if card.align_on and not names.any():
        notes.append(f"Took all of this EEG as {card.align_on}, on which the model was trained to be calibrated.")
    elif use_labels and lacking and names.any():
        notes.append(f"Kept the shared read-out, since no trial is labelled {listing(lacking)}.")
    done = Calibration(seconds=round(good_s[np.unique(windows.trial)].sum(), 3), labelled=not lacking)
    require_calibratable(card.method.stages())
    return card.model_copy(update={"calibration": done}), calibrated(network, card.alignment, windows, on), tuple(notes)


def labelled(card: Card, trials: Sequence[NewTrial], labels: Sequence[object]) -> list[NewTrial]:
    """With one label for each recording."""
    recordings, valid = (
        list(dict.fromkeys(trial.recording for trial in trials)),
        {*card.classes, card.align_on} - {None},
    )
    if len(labels) != len(recordings):
        raise UserError(f"The number of labels, {len(labels)}, is not that of the recordings, {len(recordings)}.")
    for label in labels:
        if name_key(str(label)) not in (name_key(str(name)) for name in valid):
            raise UserError(f"The model has no class '{label}'. {did_you_mean(label, valid)}")
    return [replace(trial, label=str(labels[recordings.index(trial.recording)])) for trial in trials]


def _aligning_trials(card: Card, trials: Sequence[NewTrial], names: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(trials,) of bool: those that give the person's statistics."""
    if not card.align_on:  # names that are no classes, such as those of films, leave everything unlabelled
        return classes != UNLABELLED if (classes != UNLABELLED).any() else np.ones(len(trials), bool)
    if not names.any() and (n_recordings := len({trial.source for trial in trials})) > 1:
        raise UserError(
            f"This model is calibrated on {card.align_on} alone, and nothing says which of these {n_recordings} "
            "recordings show that state. Give only one, or name each one's with --labels (labels=) or a manifest."
        )
    on = names == (name_key(card.align_on) if names.any() else "")
    if not on.any():
        given = listing(dict.fromkeys(trial.label or trial.marker for trial in trials))
        raise UserError(
            f"This model is calibrated on {card.align_on}, but these trials are called {given}. "
            f"Add a recording that is labelled {card.align_on}."
        )
    return on


def require_calibratable(stages: Sequence[Stage]) -> None:
    for stage in stages:
        if isinstance(stage, Transformation) and stage.adapts and not issubclass(stage.module, SessionScaling):
            raise UserError(
                f"{stage.module.__name__} adapts to a session in its own way, which a calibration cannot fix. "
                "Derive it from emo_ssl.methods.modules.SessionScaling."
            )


def calibrated(shared: Network, alignment: Alignment, windows: Windows, on: np.ndarray) -> Network:
    """`shared` for the person whose unaligned windows these are. It keeps its read-out unless they label every class.

    on: (the store's trials,) of bool, those that give the statistics
    """
    network, device = Network([*shared.transforms, shared.classifier]), shared.classifier.device
    aligning = on[windows.trial]
    if alignment in ("zscore", "euclidean"):
        whitening = fit_whitening(windows.store, np.unique(windows.trial[aligning]), alignment, calibrating=True)
        network.person.set("rows", *map(torch.from_numpy, whitening))
    windows = network.inputs(windows, stop=0)
    for index, transform in enumerate(network.transforms):
        if isinstance(transform, SessionScaling) and transform.adapts:
            network.person.set(f"transform{index}", *statistics(transform, windows[aligning]))
        windows = transformed(windows, transform, network.person.at(f"transform{index}"))
    labelled = windows.labelled()
    if len(np.unique(labelled.label)) == len(shared.classifier.task.classes):
        readout = _personal_readout(*network.probabilities_and_embeddings(labelled), labelled.label)
        network.person.set("readout", *map(torch.from_numpy, readout))
    return network.to(device)


def scaled_by_reference(windows: Windows, scaling: Any, reference: Windows) -> Windows:
    """Each session as if it had been calibrated on its own `reference` windows."""
    features, session = np.empty((len(windows), scaling.n_features), np.float32), windows.code("session")
    for each in np.unique(session):
        fixed = statistics(scaling, reference[reference.code("session") == each])
        features[session == each] = transformed(windows[session == each], scaling, fixed).features
    return replace(windows, features=features)


def statistics(scaling: SessionScaling, windows: Windows) -> tuple[Tensor, Tensor]:
    """The mean of these windows' features, and the factor that scales them: both (features,)."""
    variance, mean = torch.var_mean(scaling.unscaled(windows.without_labels()), dim=0, correction=0)
    typical = None if scaling.typical_variance is None else scaling.typical_variance.cpu().numpy()
    return mean, 1 / spread(torch.from_numpy(shrunk(variance.numpy(), len(windows), typical)))


def _personal_readout(shared: np.ndarray, embedding: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A bias (classes,) and weights (features, classes), to be added to the logs of the `shared` probabilities.

    This is logistic regression whose penalty pulls it towards the shared read-out. All classes weigh the same.
    """
    mean = embedding.mean(axis=0, dtype=np.float64)
    size = np.sqrt(np.square(embedding - mean).sum(axis=1).mean()) + 1e-12  # so that one penalty suits any embedding
    x = np.c_[(embedding - mean) / size, np.ones(len(label))]
    offset, truth = np.log(shared + LEAST_PROBABILITY), np.eye(shared.shape[1])[label]
    share = truth @ (len(label) / truth.shape[1] / truth.sum(axis=0))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = scipy.special.log_softmax(offset + x @ flat.reshape(x.shape[1], -1), axis=1)
        loss = -share @ (log_p * truth).sum(axis=1) + READOUT_PENALTY / 2 * flat @ flat
        return loss, (x.T @ (share[:, None] * (np.exp(log_p) - truth))).ravel() + READOUT_PENALTY * flat

    start = np.zeros(x.shape[1] * truth.shape[1])
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-12).x
    *_, bias = solution = best.reshape(x.shape[1], -1)
    weight = solution[:-1] / size
    return bias - mean @ weight, weight
