"""Starting from a saved model's encoder instead of pretraining one."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import nn

from emo_ssl.data.signatures import same_files, same_signals
from emo_ssl.data.split import LeakError, Split
from emo_ssl.data.store import Store
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Unit, Windows
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.methods.base import BackboneMethod, Method, PretrainedMethod, Stage, Training
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.modules import around_encoder, encoder_of
from emo_ssl.names import listing, natural_key
from emo_ssl.settings import leaves, plain

# What any stretch of a file gives away, and the columns that name it.
_PEOPLE: dict[Unit, list[str]] = {"subject": ["subject"], "session": ["subject", "session"]}
_NOT_LISTED = {"training", "c", "backbone"}  # the first two shape no layer, and the last is compared apart


def preprocessing_for(saved: Model, wanted: Preprocessing) -> Preprocessing:
    """`wanted`, at the sampling rate for which the saved filters were learnt."""
    rate = saved.card.preprocessing.rate
    if wanted.sfreq not in (None, rate):
        raise UserError(f"The saved encoder works at {rate:g} Hz. Set preprocessing.sfreq={rate:g}.")
    return wanted if saved.card.takes_ready_made_de else wanted.model_copy(update={"sfreq": rate})


def stages_from(saved: Model, method: Method, stages: list[Stage]) -> list[Stage]:
    """The method's stages, with any pretraining cut to no epochs."""
    if type(method) is not type(saved.card.method):
        raise _mismatch(saved)
    theirs = saved.card.method
    if isinstance(method, BackboneMethod) and isinstance(theirs, BackboneMethod):
        # Weights that fit in shape would load into another activation or scaling without a word.
        differences = theirs.chosen_backbone().differences(method.chosen_backbone())
        if "_target_" in differences:
            raise _mismatch(saved)
        if "saved_options" in differences and (weights := theirs.chosen_backbone().weights):  # from their config.json
            differences = {"pretrained": weights.source}
        if differences and (method.backbone or theirs.backbone):
            had = (f"no backbone.{key}" if old is None else f"backbone.{key}={old}" for key, old in differences.items())
            raise UserError(f"The saved encoder was trained with {', '.join(had)}. Use the same here.")
    first, *rest = stages
    if isinstance(first, Training) and first.pretraining:
        first = first.without_epochs()
    return [first, *rest]


def seen_by(saved: Model, windows: Windows) -> Windows:
    """The windows of the store's trials that the saved model was trained on, even those that this target leaves out."""
    store, trained_on = windows.store, saved.card.trained_on
    pairs = list(same_signals(store.signatures, trained_on))
    # Where a file's rows show one stimulus under one label, a stretch of it that they omit gives them away.
    omitted = list(set(trained_on) - {trained_on[partner] for _, partner in pairs})
    labels = np.full(len(store.trials), -1)
    labels[windows.trial] = windows.label
    seen = _in_files_of(omitted, store) & _uniform_in_file(store.trials.assign(label=labels), ["stimulus", "label"])
    seen[[trial for trial, _ in pairs]] = True
    seen &= store.trials["n_rows"].to_numpy() >= windows.length
    return replace(Windows.cut(store, np.where(seen, 0, -1)), block_of_trial=windows.block_of_trial)


def require_unseen(saved: Model, seen: Windows, splits: Iterable[Split]) -> None:
    """Refuse a test set that holds what the saved model has `seen`, or people whose files it has seen a part of."""
    store = seen.store
    in_seen_file = _in_files_of(saved.card.trained_on, store)
    familiar = {unit: np.flatnonzero(in_seen_file & _uniform_in_file(store.trials, by)) for unit, by in _PEOPLE.items()}
    for split in splits:
        try:
            split.guard(seen, split.validation[:0])
        except LeakError as leak:
            for unit in split.held_out:
                for trial in seen.trial[np.isin(seen.code(unit), split.test.code(unit))]:
                    raise _seen_before(store, trial, unit) from leak
            raise _seen_before(store, np.intersect1d(seen.trial, split.test.trial)[0], "signal") from leak
        for unit in familiar.keys() & split.held_out:
            for trial in familiar[unit][np.isin(store.codes[unit][familiar[unit]], split.test.code(unit))]:
                raise _seen_before(store, trial, unit)


def require_strangers(people: Collection[str], splits: Iterable[Split]) -> None:
    """Refuse to test, as new people, on subjects whose other recordings an encoder learnt from."""
    if known := _tested_among(people, splits, "person"):
        raise UserError(
            f"The encoder learns from other recordings of subject {known} in the same folder, and this run would test "
            "on them as new people. Pretrain without them (exclude_subjects), or list the unlabelled recordings in "
            "the run's own manifest. If they are other people, give them other names."
        )


def namesakes_note(people: Collection[str], splits: Iterable[Split]) -> str:
    """For test subjects who may be an encoder's own, or those of another study whose manifest lies beside theirs."""
    known = _tested_among(people, splits, "namesake", unless="person")
    return known and (
        f"The encoder learns from a manifest in the same folder that also has subject {known}. "
        "If these are the same people, they are not new to it, and the scores are too high."
    )


def _tested_among(people: Collection[str], splits: Iterable[Split], column: str, unless: str | None = None) -> str:
    """The held-out subjects who have a trial with one of these digests in that column, as a listing."""
    names: set[str] = set()
    for split in splits if people else ():
        if "subject" in split.held_out:
            trials = split.test.store.trials
            trials = trials[trials["subject"].isin(trials["subject"][split.test.trial_mask()])]
            refused = set(trials["subject"][trials[unless].isin(people)]) if unless else set()
            names |= set(trials["subject"][trials[column].isin(people)]) - refused
    return listing(sorted(names, key=natural_key))


def _in_files_of(signatures: Collection[str], store: Store) -> np.ndarray:
    """(trials,) whether each was cut from the same file as one of these."""
    return np.isin(np.arange(len(store.trials)), [trial for trial, _ in same_files(store.signatures, signatures)])


def _uniform_in_file(trials: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """(trials,) whether all rows of each one's file agree in these columns."""
    return (trials.groupby("source")[columns].transform("nunique") == 1).all(axis=1).to_numpy()


def _seen_before(store: Store, trial: int, unit: str) -> UserError:
    unit = "trial" if unit == "block" else unit
    return UserError(
        f"The saved encoder was trained on {store.trials['source'].iat[trial]}, or on a copy of it, and this run would "
        f"test it on the same {unit}. Use other recordings, the fold that held them out, or protocol=train_all."
    )


def inherit(module: nn.Module, saved: Model, task: Task) -> None:
    """Copy the saved encoder into `module`. A method that does not pretrain gives all but what names the classes."""
    network = saved.network
    if saved.card.is_encoder or isinstance(saved.card.method, PretrainedMethod):
        donor = next(part for part in network.modules() if hasattr(part, "encoder"))
        ours, theirs = around_encoder(module), around_encoder(donor)
        if type(ours) is not type(theirs):
            ours, theirs = encoder_of(module), encoder_of(donor)
        weights = theirs.state_dict()
    else:
        ours, theirs = module, next((part for part in network.modules() if type(part) is type(module)), network)
        own, weights = ours.state_dict(), theirs.state_dict()
        weights |= {name: own[name] for name in _class_layers(saved, task) & own.keys()}
    ours.load_state_dict(weights)


def require_fit(saved: Model, method: Method, module: nn.Module, task: Task, window_s: float) -> None:
    """Refuse a `module` of this method whose layers are not the saved ones."""
    try:
        inherit(module, saved, task)
    except RuntimeError as error:
        ours, theirs = _layout(method, window_s), _layout(saved.card.method, saved.card.preprocessing.window_s)
        differing = [f"{key}={value}" for key, value in theirs.items() if ours.get(key, value) != value]
        raise _mismatch(saved, differing) from error


def _layout(method: Method, window_s: float) -> dict[str, str]:
    """The settings that may shape the layers, as they are typed."""
    kept = {name: plain(each) for name, each in method if not isinstance(each, Fitting) and name not in _NOT_LISTED}
    settings = leaves({"method": kept, "preprocessing.window_s": window_s})
    return {key: json.dumps(value, separators=(",", ":")).strip('"') for key, value in settings}


def _class_layers(saved: Model, task: Task) -> set[str]:
    """The weights whose shapes change when the saved method is built for these classes."""
    stage = saved.card.method.stages()[0]
    with torch.random.fork_rng(devices=[]):
        old, new = (
            stage.build(each).state_dict() for each in (saved.card.task, replace(saved.card.task, classes=task.classes))
        )
    return {name for name in old if old[name].shape != new[name].shape}


def _mismatch(saved: Model, differing: Collection[str] = ()) -> UserError:
    method, budget = saved.card.method, saved.card.origin.get("budget", "paper")
    backbone = (
        f"the backbone {method.backbone.network}, " if isinstance(method, BackboneMethod) and method.backbone else ""
    )
    return UserError(
        f"The saved encoder does not fit this network. Use method={method.name()} budget={budget}, "
        f"with {backbone}the sizes and the window length in its model.json."
        + f" Unlike this run, it has {' '.join(differing)}"
        * bool(differing)
    )
