"""Any of braindecode's models without its classifier: (batch, electrodes, samples) -> features."""

import warnings
from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np
from torch import Tensor, nn

from emo_ssl.dsp.electrodes import canonical_name, chosen_electrode, distances, positions
from emo_ssl.errors import UserError, did_you_mean, missing_extra

MIDLINE_M = 0.005  # how far from it an electrode still lies on it
N_OUTPUTS = 64  # they become the features of a model that scores its classes before its `final_layer`


class Braindecode(nn.Module):
    """`channels` are the electrodes that the model takes, in its order. `options` go to its constructor."""

    def __init__(
        self,
        electrodes: Sequence[str],
        n_samples: int,
        sfreq: float,
        model: str,
        channels: Sequence[str] | None = None,
        unit_uv: float | None = None,
        saved_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        taken = [chosen_electrode(name, electrodes, f"{model}'s list of channels") for name in channels or electrodes]
        self.rows, self.unit_uv = [electrodes.index(name) for name in taken], unit_uv or 1
        model_class = _model_class(model)
        known = signature(model_class.__init__).parameters
        data: dict[str, Any] = {"n_chans": len(taken), "n_times": n_samples, "sfreq": sfreq, "n_outputs": N_OUTPUTS}
        self.labram_names = _labram_names(taken) if model_class.__name__ == "Labram" else None
        if not self.labram_names:  # which takes its names with each batch
            locations = np.pad(positions(taken), [(0, 0), (0, 9)])  # MNE's layout
            data["chs_info"] = [{"ch_name": name, "loc": loc} for name, loc in zip(taken, locations, strict=True)]
        saved = {key: value for key, value in (saved_options or {}).items() if key in known}
        self.model = model_class.from_config(saved | options | data)
        head = self.model.final_layer
        self.model.final_layer = (
            nn.ModuleList(nn.Identity() for _ in head) if isinstance(head, nn.ModuleList) else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, self.rows] / self.unit_uv
        if self.labram_names:  # its authors classify the mean of the patches
            return self.model(x, ch_names=self.labram_names, return_patch_tokens=True).mean(dim=1)
        return self.model(x)

    def load_pretrained(self, state: dict[str, Tensor]) -> list[str]:
        """Returns the names of the weights that `state` lacks or holds in another shape."""
        own = self.model.state_dict()
        state = {(self.model.mapping or {}).get(name, name): value for name, value in state.items()}
        if self.labram_names and "temporal_embedding" in state:  # a row for each second of the longest window
            state["temporal_embedding"] = state["temporal_embedding"][:, : own["temporal_embedding"].shape[1]]
        fitting = {name: value for name, value in state.items() if name in own and value.shape == own[name].shape}
        return self.model.load_state_dict(fitting, strict=False).missing_keys


class TSceptionFeatures(Braindecode):
    """Its hemisphere kernel takes the first half of the rows as the left side, and the second as its mirror image."""

    def __init__(self, electrodes: Sequence[str], n_samples: int, sfreq: float, **options: Any) -> None:
        super().__init__(electrodes, n_samples, sfreq, "TSception", by_hemisphere(electrodes), **options)


def by_hemisphere(electrodes: Sequence[str]) -> list[str]:
    """The left electrodes, then their partners on the right. The midline and those without a partner are left out."""
    xyz = positions(electrodes)
    mirrored = np.linalg.norm(xyz[:, None] * [-1, 1, 1] - xyz, axis=-1).argmin(axis=1)
    is_left, is_right = xyz[:, 0] < -MIDLINE_M, xyz[:, 0] > MIDLINE_M
    left = [row for row, other in enumerate(mirrored) if is_left[row] and is_right[other] and mirrored[other] == row]
    if not left:
        raise UserError("TSception needs electrodes in left and right pairs, such as F3 and F4. Choose another method.")
    return [electrodes[row] for row in (*left, *mirrored[left])]


def _model_class(name: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # meant for its authors
            from braindecode.models.util import models_dict
    except ImportError as error:
        raise missing_extra(f"The model {name}", "braindecode") from error
    except OSError as error:
        raise UserError(
            f"braindecode does not load ({error}). Install torch and torchaudio from the same index."
        ) from error
    by_name = {key.lower(): value for key, value in models_dict.items()}
    if name.lower() not in by_name:
        raise UserError(f"braindecode has no model '{name}'. {did_you_mean(name, models_dict)}")
    return by_name[name.lower()]


def _labram_names(electrodes: Sequence[str]) -> list[str]:
    """LaBraM has learnt an embedding for each of its sites. Any other electrode takes that of the nearest."""
    from braindecode.models.labram import LABRAM_CHANNEL_ORDER

    sites = [site for name in LABRAM_CHANNEL_ORDER if (site := canonical_name(name)) and site.upper() == name.upper()]
    nearest = distances(electrodes, sites).argmin(axis=1)
    return [name if name in sites else sites[row] for name, row in zip(electrodes, nearest, strict=True)]
