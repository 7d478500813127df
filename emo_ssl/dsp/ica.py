"""Finding one trial's eye and muscle artefacts by ICA, without an EOG channel.

A component is an artefact only if its place, its spectrum and its size all say so, which leaves clean EEG as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from emo_ssl.console import mne_silenced
from emo_ssl.dsp.electrodes import nearest_sites, positions
from emo_ssl.dsp.filters import band_pass

FIT_HZ = (1, 45)  # drift and mains would use up components
EYE_HZ, RHYTHM_HZ, MUSCLE_HZ = (1, 8), (4, 13), (20, 45)
# A component also holds the brain activity beneath it. Taking only the artefact's own band spares alpha.
REMOVED_HZ = {"eye": (None, 8), "muscle": (13, None)}
NEAR_EYES = ("Fp", "AF", "F7", "F8", "F9", "F10")  # how those sites' names begin
RIM_HEIGHT = 0.035  # metres; electrodes below it lie over the muscles of the face, jaw and neck

MIN_COMPONENTS, MAX_COMPONENTS = 4, 32
SAMPLES_PER_WEIGHT = 10  # with fewer, ICA invents spiky components that pass for blinks
MAX_SAMPLES, PASSES, STEPS_PER_PASS = 8000, 40, 20  # of Infomax, which bounds its time
SEED = 0


@dataclass(frozen=True)
class Artefacts:
    kinds: list[str]  # "eye" or "muscle" for each
    unmixing: np.ndarray  # (artefacts, electrodes)
    patterns: np.ndarray  # (electrodes, artefacts)
    sfreq: float

    def removed_from(self, signal: np.ndarray) -> np.ndarray:
        """(electrodes, samples) of the same trial or of its baseline, in any band."""
        if not self.kinds:
            return signal
        sources = zip(self.unmixing @ signal, self.kinds, strict=True)
        return signal - self.patterns @ [band_pass(source, self.sfreq, REMOVED_HZ[kind]) for source, kind in sources]


def find_artefacts(signal: np.ndarray, sfreq: float, electrodes: Sequence[str], joins: Sequence[int] = ()) -> Artefacts:
    """`signal` is (electrodes, samples) in any unit, at best unfiltered: a 4 Hz high-pass hides most of a blink.

    At the samples in `joins`, pieces meet that were not recorded one after the other.
    """
    low, high = FIT_HZ
    band = low, high if high < sfreq / 2 else None
    signal = np.hstack([band_pass(piece, sfreq, band) for piece in np.split(signal, joins, axis=1)])
    unmixing, patterns = _decompose(signal, sfreq)
    kinds = _classify(signal, sfreq, electrodes, unmixing @ signal, patterns) if len(unmixing) else []
    chosen = [index for index, kind in enumerate(kinds) if kind != "brain"]
    return Artefacts([kinds[index] for index in chosen], unmixing[chosen], patterns[:, chosen], sfreq)


def _decompose(signal: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Unmixing (components, electrodes) and patterns (electrodes, components); none if the trial holds too little."""
    n_samples = signal.shape[1]
    variances, axes = scipy.linalg.eigh(signal @ signal.T / n_samples)  # ascending
    rank = np.count_nonzero(variances > 1e-7 * variances[-1])  # a reference or a flat electrode costs one
    n_independent = n_samples / sfreq * 2 * FIT_HZ[1]  # faster sampling adds no information
    n_components = min(int(rank), MAX_COMPONENTS, int(np.sqrt(n_independent / SAMPLES_PER_WEIGHT)))
    if n_components < MIN_COMPONENTS:
        return np.empty((0, len(signal))), np.empty((len(signal), 0))
    axes, spreads = axes[:, -n_components:], np.sqrt(variances[-n_components:])
    whitening = (axes / spreads).T
    white = whitening @ signal

    # Sorting components from slow to fast (AMUSE) isolates muscle, even a steady tone that Infomax is blind to.
    # Infomax then has only the slow half to search for eyes, and too short a way for rounding to sway it.
    rotation = scipy.linalg.eigh(np.cov(np.diff(white)))[1].T
    slow = rotation[: n_components // 2]
    slow[:] = _infomax(slow @ white) @ slow
    return rotation @ whitening, (axes * spreads) @ scipy.linalg.inv(rotation)


def _infomax(white: np.ndarray) -> np.ndarray:
    """The (components, components) unmixing of whitened (components, samples)."""
    from mne.preprocessing import infomax

    stride = -(-white.shape[1] // MAX_SAMPLES)
    samples = np.ascontiguousarray(white[:, ::stride].T)
    block = len(samples) // STEPS_PER_PASS
    with mne_silenced():
        return infomax(
            samples, extended=False, block=block, l_rate=0.2 / block, max_iter=PASSES, n_small_angle=None, rng=SEED
        )


def _classify(
    signal: np.ndarray, sfreq: float, electrodes: Sequence[str], sources: np.ndarray, patterns: np.ndarray
) -> list[str]:
    """Each of the (components, samples) sources is "eye", "muscle" or "brain"."""
    reach = np.abs(patterns - np.median(patterns, axis=0))  # the median is what the reference adds everywhere
    peak = reach.argmax(axis=0)
    hz, power = _spectra(reach.max(axis=0)[:, None] * sources, sfreq)  # as each appears at its peak electrode
    typical = np.median(_spectra(signal, sfreq)[1], axis=0)  # against the median electrode, filters cancel out
    excess = power / np.maximum(typical, 1e-9 * power.max())
    eye_hz, rhythm_hz, muscle_hz = ((low <= hz) & (hz <= high) for low, high in (EYE_HZ, RHYTHM_HZ, MUSCLE_HZ))

    near_eyes = np.array([site.startswith(NEAR_EYES) for site in nearest_sites(electrodes)])[peak]
    slow = power[:, eye_hz].sum(axis=1) > 0.6 * power.sum(axis=1)
    spiky = scipy.stats.kurtosis(sources, axis=1) > 3
    large = power[:, eye_hz].sum(axis=1) > 4 * typical[eye_hz].sum()
    is_eye = near_eyes & slow & (spiky | large)

    is_muscle = np.zeros_like(is_eye)
    if muscle_hz.any():
        at_rim = positions(electrodes)[peak, 2] < RIM_HEIGHT
        # The lower quartile asks for power across the whole band, which a beta or gamma rhythm lacks.
        broadband = np.quantile(excess[:, muscle_hz], 0.25, axis=1)
        is_muscle = at_rim & (broadband > 3) & (broadband > 2 * np.median(excess[:, rhythm_hz], axis=1))
    return np.select([is_eye, is_muscle], ["eye", "muscle"], "brain").tolist()


def _spectra(signal: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies 1 Hz apart, and the unscaled power (rows, frequencies) over all whole seconds."""
    second = round(sfreq)
    seconds = signal[:, : signal.shape[1] // second * second].reshape(len(signal), -1, second)
    # SciPy's periodogram takes several times as long. Its scale would cancel in every use.
    waves = scipy.fft.rfft(np.multiply(seconds, np.hanning(second + 1)[:-1], dtype=np.float32))
    power = (waves.real**2 + waves.imag**2).mean(axis=1)
    power[:, 1 : (second + 1) // 2] *= 2  # for the negative frequencies
    return scipy.fft.rfftfreq(second, 1 / sfreq), power
