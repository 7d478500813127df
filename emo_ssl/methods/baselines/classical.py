"""The modules of the linear baselines on signals, and of `auto`: which features each one reads."""

from collections.abc import Sequence

from torch import nn

from emo_ssl.data.task import Task
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.linear import Ensemble, LogisticRegression
from emo_ssl.nn.features import (
    Band,
    Concatenated,
    EntropyViews,
    Features,
    Fourier,
    LogPower,
    TangentSpace,
    Waveform,
    WhitenedSpectrum,
)

SPECTRUM = (1.0, 45.0)  # Hz; below either mains frequency
BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 31.0), (31.0, 45.0))
BROAD_BAND = (4.0, 45.0)  # slower waves are so large that they would be most of a covariance
COMPONENTS = 24
WAVEFORM_HZ, WAVEFORM_STEPS = 16, 32  # its rate, and its greatest length


class SpectrumClassifier(LogisticRegression):
    def __init__(
        self, task: Task, previous: nn.Module | None, settings: Fitting, c: float | None, band: Band, step_hz: float
    ) -> None:
        fourier = Fourier(task.shape[1], task.sfreq)
        features = LogPower("spectrum", fourier, task.shape[0], fourier.triangles(band, step_hz))
        super().__init__(task, previous, settings, c, features)


class RiemannClassifier(LogisticRegression):
    def __init__(
        self,
        task: Task,
        previous: nn.Module | None,
        settings: Fitting,
        c: float | None,
        bands: Sequence[Band],
        components: int,
    ) -> None:
        features = TangentSpace(Fourier(task.shape[1], task.sfreq), task.shape[0], bands, components)
        super().__init__(task, previous, settings, c, features)


class AutoClassifier(Ensemble):
    def __init__(self, task: Task, previous: nn.Module | None, settings: Fitting) -> None:
        super().__init__(
            task, previous, settings, EntropyViews(*task.shape) if task.kind == "de" else _of_signals(task)
        )


def _of_signals(task: Task) -> Features:
    n_electrodes, n_samples = task.shape
    fourier = Fourier(n_samples, task.sfreq)
    narrow = fourier.triangles(SPECTRUM, step_hz=1.0)
    return Concatenated(
        LogPower("band power", fourier, n_electrodes, fourier.boxes(BANDS)),
        LogPower("spectrum", fourier, n_electrodes, narrow),
        WhitenedSpectrum(fourier, n_electrodes, BROAD_BAND, COMPONENTS, narrow),
        TangentSpace(fourier, n_electrodes, (BROAD_BAND, *BANDS), COMPONENTS),
        Waveform(n_electrodes, min(WAVEFORM_STEPS, n_samples, 1 + round(WAVEFORM_HZ * n_samples / task.sfreq))),
    )
