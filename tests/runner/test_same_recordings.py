"""A recording is recognised, from manifest to refusal, however it is cut, saved or reduced in electrodes."""

import json
import shutil
from itertools import count, product

import mne
import numpy as np
import pytest

from emo_ssl import Model, UserError
from emo_ssl.data.split import LeakError, Split
from emo_ssl.inference import model
from emo_ssl.runner.plan import Plan
from tests.layouts import EMOTIV, write_csv, write_edf

SUBJECTS, FILES, SECONDS = range(1, 6), range(6), 16
NUMBERS = count()


def eeg(subject, file):
    return np.random.default_rng([subject, file]).normal(0, 10, (14, SECONDS * 128))


def write_fif(path, signal, names=EMOTIV, sfreq=128):
    path = path.with_name(f"{path.name}_raw.fif")
    mne.io.RawArray(1e-6 * signal, mne.create_info(list(names), sfreq, "eeg"), verbose=False).save(path, verbose=False)
    return path.name


def write_brainvision(path, signal, names):
    np.round(signal.T / 0.1).astype("<i2").tofile(path.with_suffix(".eeg"))
    header = [
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8",
        f"DataFile={path.name}.eeg\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED",
        f"NumberOfChannels={len(names)}\nSamplingInterval=7812.5\n[Binary Infos]\nBinaryFormat=INT_16\n[Channel Infos]",
        *(f"Ch{number}={name},,0.1,µV" for number, name in enumerate(names, 1)),
    ]
    path.with_suffix(".vhdr").write_text("\n".join(header), "utf-8")
    return f"{path.name}.vhdr"


def rows(start_s=0, duration_s=SECONDS, subjects=SUBJECTS, name=lambda subject, file: f"s{subject}_{file}.edf"):
    return [(name(s, file), s, "ab"[file % 2], start_s, duration_s) for s, file in product(subjects, FILES)]


def in_short_rows(listed, seconds, every):
    return [(*row[:3], start_s, seconds) for row in listed for start_s in range(0, SECONDS - seconds + 1, every)]


@pytest.fixture
def folder(tmp_path):
    for subject, file in product([*SUBJECTS, 6, 7, 8], FILES):
        write_edf(tmp_path / "eeg" / f"s{subject}_{file}.edf", eeg(subject, file), EMOTIV, 128)
    return tmp_path / "eeg"


@pytest.fixture
def table(folder):
    def write(listed):
        return write_csv(
            folder / f"{next(NUMBERS)}.csv", [("file", "subject", "label", "start_s", "duration_s"), *listed]
        )

    return write


@pytest.fixture
def on(table):
    return lambda listed, *others: ["method=mlp", "data=manifest", f"data.root={table(listed)}", *others]


def as_fif(folder, change=lambda signal: signal, names=EMOTIV):
    return lambda subject, file: write_fif(folder / f"copy{next(NUMBERS)}", change(eeg(subject, file)), names)


def test_an_encoder_knows_its_recordings_however_they_come_back(run, experiment, on, folder):
    _, saved = run(*on(rows(), "protocol=train_all"))
    lacking = write_fif(folder / "lacking", eeg(9, 0)[1:], EMOTIV[1:])
    for listed in (
        rows(duration_s=SECONDS - 1),
        [*rows(), (lacking, 1, "a", 0, SECONDS)],
        rows(0.3, 9, name=as_fif(folder, lambda signal: signal[::2], EMOTIV[::2])),
        rows(name=as_fif(folder, lambda signal: signal - signal.mean(axis=0))),
        rows(5, 1),
    ):
        for protocol in ("subject_kfold", "within_subject"):
            with pytest.raises(UserError, match=r"saved encoder was trained on (s\d_\d.edf|copy)"):
                Plan(experiment(*on(listed, f"encoder={saved}", f"protocol={protocol}", "protocol.n_folds=3")))
    assert not len(Plan(experiment(*on(rows(subjects=[6, 7, 8]), f"encoder={saved}", "protocol=loso"))).data.inherited)


@pytest.mark.slow
@pytest.mark.parametrize("trained", [(SECONDS, SECONDS), (1, 1)])
def test_an_encoder_knows_a_copy_that_is_listed_in_short_rows(run, experiment, on, folder, trained):
    _, saved = run(*on(in_short_rows(rows(), *trained), "protocol=train_all"))
    copies, settings = rows(name=as_fif(folder)), [f"encoder={saved}", "protocol=loso"]
    for cut in ((2, 2), (1, 3)):
        with pytest.raises(UserError, match=r"trained on copy.* the same subject"):
            Plan(experiment(*on(in_short_rows(copies, *cut), *settings)))
    assert not len(Plan(experiment(*on(in_short_rows(rows(subjects=[6, 7, 8]), 1, 1), *settings))).data.inherited)


def test_an_encoder_knows_the_rest_of_a_file(run, experiment, on):
    _, saved = run(*on(rows(0, 8), "protocol=train_all"))
    settings = [f"encoder={saved}", "protocol.n_folds=3"]
    for protocol in ("subject_kfold", "within_subject"):
        with pytest.raises(UserError, match="saved encoder was trained on"):
            Plan(experiment(*on(rows(8, 8), *settings, f"protocol={protocol}")))
    # Trials with labels of their own are new trials, of people who are not new.
    trials = [(*row[:2], label, start_s, 4) for row in rows() for label, start_s in (("a", 8), ("b", 12))]
    assert not len(Plan(experiment(*on(trials, *settings, "protocol=within_subject"))).data.inherited)
    with pytest.raises(UserError, match=r"trained on s\d_0.edf.*test it on the same subject"):
        Plan(experiment(*on(trials, *settings, "protocol=subject_kfold")))


@pytest.mark.parametrize("protocol", ["subject_kfold", "within_subject"])
def test_a_fold_may_start_from_its_own_model(run, experiment, on, protocol):
    listed = [*rows(0, 2), *rows(14, 2)]
    settings = [f"protocol={protocol}", "protocol.n_folds=3"]
    _, saved = run(*on(listed, *settings, "folds=[1]"))
    assert len(Plan(experiment(*on(listed, *settings, f"encoder={saved}", "folds=[1]"))).data.inherited)
    with pytest.raises(UserError, match="saved encoder was trained on"):
        Plan(experiment(*on(listed, *settings, f"encoder={saved}", "folds=[0]")))


def test_a_person_is_known_by_a_trial_that_the_target_leaves_out(run, experiment, on):
    _, saved = run(*on([row for row in rows() if row[0].endswith(("0.edf", "1.edf"))], "protocol=train_all"))
    rated = [(*row[:2], (5, 5, 1, 9, 1, 9)[n % 6], *row[3:]) for n, row in enumerate(rows())]
    with pytest.raises(UserError, match="test it on the same subject"):
        Plan(experiment(*on(rated, f"encoder={saved}", "protocol=loso", "data.threshold=5", "data.ties=drop")))


def test_a_fine_tuned_model_knows_what_its_encoder_knew(run, experiment, on, folder):
    _, first = run(*on(rows(), "protocol=train_all"))
    _, second = run(*on(rows(subjects=[6, 7, 8]), f"encoder={first}", "protocol=train_all"))
    with pytest.raises(UserError, match="test it on the same subject"):
        Plan(experiment(*on(rows(1, 12, name=as_fif(folder)), f"encoder={second}", "protocol=loso")))


def test_a_model_of_format_1_keeps_its_guard(run, experiment, on, tmp_path):
    _, output = run(*on(rows(), "protocol=train_all"))
    old = shutil.copytree(next((output / "models").iterdir()), tmp_path / "old")
    card = json.loads((old / "model.json").read_text("utf-8"))
    del card["format_version"], card["checksum"]
    card["trained_on"] = [signature[:16] for signature in card["trained_on"]]
    checksum = model._checksum(card, (old / "weights.safetensors").read_bytes())
    (old / "model.json").write_text(json.dumps({"format_version": 1, "checksum": checksum} | card))
    assert len(Model.load(old).card.trained_on) == len(rows())
    with pytest.raises(UserError, match="test it on the same subject"):
        Plan(experiment(*on(rows(), f"encoder={old}", "protocol=loso")))


COPIES = {
    "FIF": lambda path, signal: write_fif(path, signal),
    "BrainVision, reordered and cut": lambda path, signal: write_brainvision(path, signal[::-1, 301:], EMOTIV[::-1]),
    "eight electrodes at 256 Hz": lambda path, signal: write_fif(
        path, mne.filter.resample(signal[:8], 2, verbose=False), EMOTIV[:8], 256
    ),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_recording_saved_again_under_another_subject_is_refused(experiment, on, folder, copy):
    name = COPIES[copy](folder / "again", 1e6 * mne.io.read_raw(folder / "s2_3.edf", verbose=False).get_data())
    with pytest.raises(UserError, match=rf"twice: s2_3.edf, trial 4 and {name}, trial 1 .* Remove one"):
        Plan(experiment(*on([*rows(), (name, 9, "a", 0, "")], "protocol=loso")))


@pytest.mark.parametrize(("original", "copy"), [((2, 2), (2, 2)), ((1, 1), (1, 3)), ((SECONDS, SECONDS), (1, 1))])
def test_a_copy_under_another_subject_is_refused_in_short_rows(experiment, on, folder, original, copy):
    name = write_fif(folder / "again", np.roll(eeg(2, 3), 37, axis=1))
    listed = in_short_rows(rows(subjects=[1, 2]), *original) + in_short_rows([(name, 9, "a")], *copy)
    with pytest.raises(UserError, match=rf"twice: s2_3.edf, trial \d+ and {name}"):
        Plan(experiment(*on(listed, "protocol=loso")))


def test_a_source_must_not_hold_the_tested_recordings(experiment, on, table, folder):
    def plan(source):
        settings = ["method=simclr", "protocol=cross_dataset", "data@source=manifest", f"source.root={table(source)}"]
        return Plan(experiment(*on(rows(0, 8), *settings)))

    for source in (rows(1, 14, name=as_fif(folder)), rows(8, 8)):
        with pytest.raises(UserError, match=r"share recordings: .*, trial 1 of the source and s1_0.edf, trial 1"):
            plan(source)
    assert len(plan(rows(subjects=[6, 7, 8])).data.source.train)


def test_the_guard_compares_two_stores(experiment, on, folder):
    ours, theirs = (
        Plan(experiment(*on(listed, "protocol=loso"))).data.dataset.windows
        for listed in (rows(), rows(1, 14, name=as_fif(folder)))
    )
    split = Split(ours[:0], ours[:0], ours[ours.trial == 3], ("subject",))
    split.guard(theirs[theirs.trial != 3], ours[:0])
    with pytest.raises(LeakError, match="share a recording"):
        split.guard(theirs, ours[:0])
