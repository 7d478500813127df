"""EEG-like signals as a sum of known parts, mixed by distance on the scalp."""

import numpy as np
from scipy import signal as scipy_signal

from emo_ssl.dsp import caps
from emo_ssl.dsp.electrodes import distances


class Head:
    """Each method gives one part of a recording, (electrodes, samples) in microvolts."""

    def __init__(self, electrodes, seconds=60, sfreq=128, seed=0):
        self.electrodes, self.sfreq = electrodes, sfreq
        self.time = np.arange(round(seconds * sfreq)) / sfreq
        self.rng = np.random.default_rng(seed)

    def background(self):
        """Pink noise under 62 sites, more than any fit has components, and the sensors' white noise."""
        pink = self._noise(lambda hz: np.maximum(hz, 0.5) ** -0.5, len(caps.SEED))
        sensors = self.rng.standard_normal((len(self.electrodes), len(self.time)))
        return 4 * self._spread(caps.SEED, 0.05) @ pink + sensors

    def rhythm(self, sites=("O1", "O2", "Pz", "Fz"), peak_hz=10, microvolts=8):
        waves = self._noise(lambda hz: np.exp(-0.5 * (hz - peak_hz) ** 2), len(sites))
        return microvolts * self._spread(sites, 0.07) @ waves

    def blinks(self, every_s=4, microvolts=150):
        moments = np.arange(1, self.time[-1], every_s)
        moments = moments + self.rng.uniform(-0.4, 0.4, len(moments))
        lids = np.exp(-(((self.time - moments[:, None]) / 0.08) ** 2)).sum(axis=0)
        return microvolts * np.exp(-distances(self.electrodes, ["Fpz"]) / 0.05) * lids

    def glances(self):
        """The gaze jumps sideways every two seconds."""
        gaze = self.rng.uniform(-1, 1, len(self.time))[(self.time // 2).astype(int)]
        smooth = scipy_signal.lfilter([0.25], [1, -0.75], gaze)
        return 150 * (self._spread(["AF7", "AF8"], 0.05) @ [[1], [-1]]) * smooth

    def muscle(self, site="T7", bursts=False):
        tension = self.time % 5 < 1.5 if bursts else 0.6
        wave = self._noise(lambda hz: np.minimum(hz / 25, 1) ** 2, 1)
        return 25 * self._spread([site], 0.035) * tension * wave

    def _noise(self, spectrum, count):
        white = np.fft.rfft(self.rng.standard_normal((count, len(self.time))))
        waves = np.fft.irfft(white * spectrum(np.fft.rfftfreq(len(self.time), 1 / self.sfreq)), len(self.time))
        return waves / waves.std(axis=1, keepdims=True)

    def _spread(self, sites, width):
        return np.exp(-((distances(self.electrodes, sites) / width) ** 2))
