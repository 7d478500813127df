"""The classical features of a window, for linear classifiers. Each comes from that window alone."""

from collections.abc import Sequence

import torch
from scipy.signal.windows import tukey
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.errors import UserError

Band = tuple[float, float]  # Hz
POWER_FLOOR = 1e-8  # keeps a flat electrode finite
SHRINKAGE = 0.03  # of a covariance, towards its mean variance; it is singular under an average reference


class Features(nn.Module):
    """(batch, electrodes, samples) -> (batch, features). This base class leaves its input as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: dict[str, int] = {}  # the name and the size of each run of features

    def fit(self, x: Tensor) -> None:
        """Learn what needs no labels from a sample of the training windows."""

    def forward(self, x: Tensor) -> Tensor:
        return x


class Concatenated(Features):
    def __init__(self, *parts: Features) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.blocks = {name: size for part in parts for name, size in part.blocks.items()}

    def fit(self, x: Tensor) -> None:
        for part in self.parts:
            assert isinstance(part, Features)
            part.fit(x)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part(x) for part in self.parts], dim=1)


class Fourier:
    """The spectrum of windows of one length, and the ways to pool it into bands."""

    def __init__(self, n_samples: int, sfreq: float) -> None:
        self.hz = torch.fft.rfftfreq(n_samples, 1 / sfreq, dtype=torch.float64)
        self.resolution = sfreq / n_samples
        # Only the ends are tapered, so nearly every sample counts and narrow peaks stay narrow.
        self.taper = torch.tensor(tukey(n_samples, 0.25, sym=False) / n_samples, dtype=torch.float32)
        self.ramp = F.normalize(torch.linspace(-1, 1, n_samples), dim=0)

    def __call__(self, x: Tensor) -> Tensor:
        """(..., samples) -> (..., frequencies), without the offset and the drift. Not every GPU has these steps."""
        x = x.cpu().float()
        x = x - x.mean(dim=-1, keepdim=True)
        return torch.fft.rfft((x - (x @ self.ramp)[..., None] * self.ramp) * self.taper)

    def masks(self, bands: Sequence[Band]) -> dict[str, Tensor]:
        """By name, the (frequencies,) of each band that these windows resolve."""
        masks = {f"{low:g}-{high:g} Hz": (self.hz >= low) & (self.hz < high) for low, high in bands}
        if not any(mask.any() for mask in masks.values()):
            raise UserError(
                f"These windows hold frequencies from {self.resolution:g} to {self.hz[-1]:g} Hz in steps of "
                f"{self.resolution:g}, and none lies in {', '.join(masks)}. "
                "Lengthen preprocessing.window_s, raise preprocessing.sfreq or choose other bands."
            )
        return {name: mask for name, mask in masks.items() if mask.any()}

    def boxes(self, bands: Sequence[Band]) -> Tensor:
        """(frequencies, bands) weights."""
        return torch.stack(list(self.masks(bands).values()), dim=1).float()

    def triangles(self, band: Band, step_hz: float) -> Tensor:
        """(frequencies, bands) weights of narrow bands that reach to each other's centres."""
        self.masks([band])
        step_hz = max(step_hz, self.resolution)
        centres = torch.arange(band[0], min(band[1], self.hz[-1].item() + step_hz / 2), step_hz)
        return (1 - (self.hz[:, None] - centres).abs() / step_hz).clamp(min=0).float()


class LogPower(Features):
    """Each electrode's log power in the bands that (frequencies, bands) `pooling` describes."""

    def __init__(self, name: str, fourier: Fourier, n_electrodes: int, pooling: Tensor) -> None:
        super().__init__()
        self.fourier, self.pooling = fourier, pooling
        self.blocks = {name: n_electrodes * pooling.shape[1]}

    def forward(self, x: Tensor) -> Tensor:
        spectrum = self.fourier(x)
        power = spectrum.real.square() + spectrum.imag.square()
        return (power @ self.pooling + POWER_FLOOR).log().flatten(1).to(x.device)


class _Covariances(Features):
    """Covariances in bands. A large cap is reduced to each band's principal components, which bounds their size."""

    components: Tensor

    def __init__(self, fourier: Fourier, n_electrodes: int, bands: Sequence[Band], n_components: int) -> None:
        super().__init__()
        self.fourier, self.masks, self.size = fourier, fourier.masks(bands), min(n_components, n_electrodes)
        self.register_buffer("components", torch.eye(self.size, n_electrodes).repeat(len(self.masks), 1, 1))

    def fit(self, x: Tensor) -> None:
        if self.size < x.shape[1]:
            spectrum = self.fourier(x)
            for components, mask in zip(self.components, self.masks.values(), strict=True):
                # Every window counts alike, or a few artefacts would choose the components.
                rows = _real(spectrum[..., mask])
                rows = F.normalize(rows.flatten(1)).view_as(rows)
                axes = torch.linalg.eigh(torch.einsum("wef,wgf->eg", rows, rows)).eigenvectors
                components.copy_(axes.T[-self.size :])

    def covariances(self, spectrum: Tensor) -> Tensor:
        """(bands, batch, size, size), positive definite whatever the signals."""
        by_band = zip(self.components.cpu().double(), self.masks.values(), strict=True)
        rows = [components @ _real(spectrum[..., mask]) for components, mask in by_band]
        covariances = torch.stack([each @ each.mT for each in rows])
        mean_variance = covariances.diagonal(dim1=2, dim2=3).mean(dim=2)[..., None, None]
        return (1 - SHRINKAGE) * covariances + (SHRINKAGE * mean_variance + POWER_FLOOR) * torch.eye(self.size)


class TangentSpace(_Covariances):
    """Each band's covariance as a vector in the tangent space at the training windows' mean.

    Barachant et al., Classification of covariance matrices using a Riemannian-based kernel for BCI applications, 2013.
    """

    reference: Tensor

    def __init__(self, fourier: Fourier, n_electrodes: int, bands: Sequence[Band], n_components: int) -> None:
        super().__init__(fourier, n_electrodes, bands, n_components)
        self.blocks = {f"covariance {name}": self.size * (self.size + 1) // 2 for name in self.masks}
        self.register_buffer("reference", torch.eye(self.size).repeat(len(self.masks), 1, 1))

    def fit(self, x: Tensor) -> None:
        from pyriemann.geometry.mean import mean_logeuclid

        super().fit(x)
        self.reference.copy_(torch.stack([mean_logeuclid(band) for band in self.covariances(self.fourier(x))]))

    def forward(self, x: Tensor) -> Tensor:
        from pyriemann.geometry.tangentspace import tangent_space

        by_band = zip(self.covariances(self.fourier(x)), self.reference.cpu().double(), strict=True)
        return torch.cat([tangent_space(*pair) for pair in by_band], dim=1).float().to(x.device)


class WhitenedSpectrum(_Covariances):
    """One log spectrum for the whole head, once the window is whitened by its own covariance.

    It finds a rhythm wherever it lies and however weak its source, so it carries over between heads.
    """

    def __init__(self, fourier: Fourier, n_electrodes: int, band: Band, n_components: int, pooling: Tensor) -> None:
        super().__init__(fourier, n_electrodes, [band], n_components)
        self.pooling, self.blocks = pooling, {"whitened spectrum": pooling.shape[1]}

    def forward(self, x: Tensor) -> Tensor:
        spectrum = self.fourier(x)
        root = torch.linalg.cholesky(self.covariances(spectrum)[0])
        whitened = torch.linalg.solve_triangular(root, self.components[0].cpu().double(), upper=False) @ _real(spectrum)
        power = whitened.square().sum(dim=1).unflatten(1, (-1, 2)).sum(dim=2).float()  # (batch, frequencies)
        return (power @ self.pooling + POWER_FLOOR).log().to(x.device)


class Waveform(Features):
    """Each electrode's mean in equal steps of time, for a response that is locked to the window's start."""

    def __init__(self, n_electrodes: int, n_steps: int) -> None:
        super().__init__()
        self.n_steps, self.blocks = n_steps, {"waveform": n_electrodes * n_steps}

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(x.cpu(), self.n_steps).flatten(1).to(x.device)


class EntropyViews(Features):
    """For (batch, electrodes, bands) DE: all of it, its pattern across the head, and each band alone."""

    def __init__(self, n_electrodes: int, n_bands: int) -> None:
        super().__init__()
        self.blocks = dict.fromkeys(("DE", "relative DE"), n_electrodes * n_bands)
        self.blocks |= {f"DE of band {band + 1}": n_electrodes for band in range(n_bands)}

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([each.flatten(1) for each in (x, x - x.mean(dim=1, keepdim=True), x.mT)], dim=1)


def _real(spectrum: Tensor) -> Tensor:
    """(..., frequencies) -> (..., 2 * frequencies): rows with the covariance of the signals in those frequencies."""
    return torch.view_as_real(spectrum).flatten(-2).double()
