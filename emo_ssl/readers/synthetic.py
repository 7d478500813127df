"""Seeded EEG-like signals with known ground truth, for demos and tests."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from emo_ssl.dsp.caps import CAPS
from emo_ssl.dsp.electrodes import canonical_name, distances
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Annotations, Catalog, Labels, Reader, Source, Trial
from emo_ssl.readers.labels import QUADRANTS

BASELINE_S = 3
BACKGROUND_SITES = CAPS["10-20"]
# (site, peak in Hz) of the rhythm that each class strengthens; the last two serve valence and arousal.
RHYTHMS = (
    *(
        ("F3", 20),
        ("P4", 6),
        ("T8", 34),
        ("P3", 14),
        ("F4", 6),
        ("T7", 26),
        ("Cz", 38),
        ("Oz", 22),
        ("Fz", 12),
    ),
    *(("C4", 16), ("C3", 29)),
)
RATINGS = ("valence", "arousal")
# Separate random streams, so that one setting never reshuffles the others.
_SUBJECT, _STIMULUS, _TRIAL, _SESSION = range(4)
MOST_TRIALS = 100_000
MOST_TRIAL_SAMPLES = 1_000_000  # per electrode; a trial's sources are mixed in memory
MOST_GB = 100  # of float32 signals in all


class Synthetic(Reader):
    """A sum of sources under the scalp, each with its own spectrum, mixed differently in every subject.

    `emotion` is fixed by the stimulus, as in SEED. `valence` and `arousal` are each subject's own, as in DEAP.
    """

    target: Literal["emotion", "valence", "arousal", "quadrant"] = "emotion"
    n_subjects: PositiveInt = Field(default=12, le=1000)
    n_sessions: PositiveInt = Field(default=1, le=100)
    n_stimuli: PositiveInt = Field(default=15, le=1000)
    n_classes: int = Field(default=3, ge=2, le=len(RHYTHMS) - len(RATINGS))
    seconds: PositiveFloat = Field(default=12, le=3600)
    extra_seconds: NonNegativeInt = Field(default=0, le=3600)  # stimuli last up to this much longer
    missing: float = Field(default=0, ge=0, lt=1)  # share of trials that were never recorded
    cap: Literal["dreamer", "10-20", "deap", "seed"] | tuple[str, ...] = "dreamer"
    sfreq: float = Field(default=128, ge=100, le=5000)
    class_effect: NonNegativeFloat = 1.0
    stimulus_effect: NonNegativeFloat = 1.0
    seed: NonNegativeInt = 0

    def catalog(self) -> Catalog:
        names = CAPS[self.cap] if isinstance(self.cap, str) else self.cap
        electrodes = tuple(dict.fromkeys(filter(None, map(canonical_name, names))))
        if len(electrodes) != len(names) or not names:
            raise UserError(f"data.cap must list distinct 10-05 electrodes, such as [Fp1,Cz,O2]; got {names}.")
        self._refuse_too_much(len(electrodes))
        sources = tuple(
            Source(f"synthetic subject {n}", details={"subject": n}, subject=f"{n:02d}")
            for n in range(1, self.n_subjects + 1)
        )
        return Catalog(sources, electrodes, self.sfreq)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        subject = source.details["subject"]
        for session in range(1, self.n_sessions + 1):
            rng = self._rng(_SESSION, subject, session)
            high = {name: rng.permutation(self.n_stimuli) % 2 for name in RATINGS}
            recorded = rng.permutation(self.n_stimuli) >= int(self.missing * self.n_stimuli)
            for stimulus in map(int, np.flatnonzero(recorded)):
                state = {"emotion": stimulus % self.n_classes} | {name: int(high[name][stimulus]) for name in RATINGS}
                signal = self._record(catalog.electrodes, subject, session, stimulus, state)
                onset = round(BASELINE_S * self.sfreq)
                yield Trial(
                    subject=f"{subject:02d}",
                    session=str(session),
                    number=stimulus + 1,
                    stimulus=f"clip{stimulus + 1:02d}",
                    annotations=state,
                    signal=signal[:, onset:],
                    sfreq=self.sfreq,
                    baseline=signal[:, :onset],
                )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        if self.target == "quadrant":
            codes = [2 * int(trial["valence"]) + int(trial["arousal"]) for trial in annotations]
            return Labels(QUADRANTS, np.array(codes), rated=True)
        classes = ("low", "high") if self.target in RATINGS else tuple(f"emotion{n + 1}" for n in range(self.n_classes))
        return Labels(
            classes, np.array([int(trial[self.target]) for trial in annotations]), rated=self.target in RATINGS
        )

    def _refuse_too_much(self, n_electrodes: int) -> None:
        n_trials = self.n_subjects * self.n_sessions * self.n_stimuli
        n_samples = round((self.seconds + self.extra_seconds) * self.sfreq)
        if n_samples > MOST_TRIAL_SAMPLES:
            raise UserError(
                f"A synthetic trial would have {n_samples:,} samples, and the limit is {MOST_TRIAL_SAMPLES:,}. "
                "Lower data.seconds, data.extra_seconds or data.sfreq."
            )
        if (gb := 4e-9 * n_trials * n_samples * n_electrodes) > MOST_GB or n_trials > MOST_TRIALS:
            raise UserError(
                f"These synthetic data would have {n_trials:,} trials and {gb:,.0f} GB, and the limits are "
                f"{MOST_TRIALS:,} and {MOST_GB} GB. Lower data.n_subjects, data.n_sessions or data.n_stimuli."
            )

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def _record(
        self, electrodes: Sequence[str], subject: int, session: int, stimulus: int, state: dict[str, int]
    ) -> np.ndarray:
        """(electrodes, samples) in microvolts: the baseline, then the response."""
        person, clip = self._rng(_SUBJECT, subject), self._rng(_STIMULUS, stimulus)
        rng = self._rng(_TRIAL, subject, session, stimulus)
        n_samples = round((BASELINE_S + self.seconds + clip.integers(self.extra_seconds + 1)) * self.sfreq)
        time = np.arange(n_samples) / self.sfreq
        hz = np.fft.rfftfreq(n_samples, 1 / self.sfreq)
        watching = time >= BASELINE_S

        def noise(spectrum: np.ndarray, source_rng: np.random.Generator = rng) -> np.ndarray:
            wave = np.fft.irfft(np.fft.rfft(source_rng.standard_normal(n_samples)) * spectrum, n_samples)
            return wave / wave.std()

        def peak(centre: float, width: float) -> np.ndarray:
            return np.exp(-0.5 * ((hz - centre) / width) ** 2)

        sources = [(site, 5 * noise(1 / np.sqrt(np.maximum(hz, 0.5)))) for site in BACKGROUND_SITES]
        alpha = peak(person.normal(10, 0.8), 0.8)
        sources += [(site, 7 * noise(alpha)) for site in ("O1", "O2")]

        active = np.zeros(len(RHYTHMS))
        active[state["emotion"]] = 1
        active[-len(RATINGS) :] = [state[name] for name in RATINGS]
        for (site, centre), is_active in zip(RHYTHMS, active, strict=True):
            gain = 1 + 1.5 * self.class_effect * is_active * watching
            sources.append((site, 3 * gain * noise(peak(centre, 2))))

        # The same waveform at the same site in everyone who watches this stimulus.
        response = noise(peak(clip.uniform(5, 25), 3), clip) * watching
        sources.append((str(clip.choice(BACKGROUND_SITES)), 7 * self.stimulus_effect * response))

        blink_times = rng.uniform(0, time[-1], rng.poisson(time[-1] / 5))
        sources.append(("Fpz", 80 * sum((np.exp(-(((time - at) / 0.1) ** 2)) for at in blink_times), 0 * time)))

        sites, waves = zip(*sources, strict=True)
        mixing = np.exp(-((distances(electrodes, sites) / 0.065) ** 2))  # (electrodes, sources)
        mixing *= person.lognormal(0, 0.15, mixing.shape) * person.lognormal(0, 0.15, len(sites))
        mixing *= rng.lognormal(0, 0.15, len(sites))  # no two trials of a person are alike
        drift = 10 * np.sin(2 * np.pi * rng.uniform(0.02, 0.2) * time + rng.uniform(0, 7, (len(electrodes), 1)))
        sensors = 1.5 * rng.standard_normal((len(electrodes), n_samples))
        return person.lognormal(0, 0.25) * (mixing @ np.stack(waves) + drift + sensors)
