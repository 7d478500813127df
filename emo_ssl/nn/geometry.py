"""Where embeddings are compared. Each geometry maps (n, features) to (n, n) distances through one Gram matrix."""

import math
from abc import ABC, abstractmethod

import torch
from geoopt.manifolds.stereographic import math as stereographic
from torch import Tensor, nn
from torch.nn import functional as F

SMALLEST_NORM = 1e-3  # features have norms far above 1, unless a subject's signals are flat


class Cosine(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        direction = F.normalize(features, dim=-1, eps=SMALLEST_NORM)
        return 1 - direction @ direction.T


class Ball(nn.Module, ABC):
    """The Poincare ball. geoopt's own `dist` would build an (n, n, features) tensor."""

    def __init__(self, curvature: float) -> None:
        super().__init__()
        self.root_c = math.sqrt(curvature)
        # Not a buffer: geoopt branches on it, which would make the host wait if it moved to a GPU.
        self.k = torch.tensor(-curvature, dtype=torch.float32, device="cpu")

    @abstractmethod
    def place(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The (n, features) points on the ball, and the (n,) conformal factors 2 / (1 - c |point|^2) there."""

    def forward(self, features: Tensor) -> Tensor:
        points, conformal = self.place(features)
        gram = points @ points.T
        each = torch.arange(len(gram), device=gram.device)
        squares = gram[each, each]  # torch.compile gets the gradient of diagonal() wrong here, as of torch 2.13
        squared_chords = (squares[:, None] + squares - 2 * gram).clamp(min=1e-12)  # the root is infinitely steep at 0
        # The paper's arcosh(1 + 2 s^2) as 2 arsinh(s), which keeps its digits at short distances.
        sinh = self.root_c / 2 * (conformal[:, None] * conformal * squared_chords).sqrt()
        return 2 / self.root_c * sinh.asinh()

    def _from_tangents(self, tangents: Tensor) -> tuple[Tensor, Tensor]:
        # TorchScript would rewrite geoopt's functions after a few calls, and a resumed run would round differently.
        with torch.jit.optimized_execution(False):
            points = stereographic.project(stereographic.expmap0(tangents, k=self.k), k=self.k)
            return points, stereographic.lambda_x(points, k=self.k)


class FixedRadiusBall(Ball):
    """As published. All unit vectors land on one sphere, so mapping one of them settles the map for all."""

    def __init__(self, curvature: float) -> None:
        super().__init__(curvature)
        self.radius, self.conformal = map(float, self._from_tangents(torch.ones(1, device="cpu")))

    def place(self, features: Tensor) -> tuple[Tensor, Tensor]:
        points = self.radius * F.normalize(features, dim=-1, eps=SMALLEST_NORM)
        return points, points.new_full(points.shape[:1], self.conformal)


class FreeRadiusBall(Ball):
    """Features keep their length, up to `max_norm`, so that a hierarchy could show in the radius."""

    def __init__(self, curvature: float, max_norm: float) -> None:
        super().__init__(curvature)
        self.max_norm = max_norm

    def place(self, features: Tensor) -> tuple[Tensor, Tensor]:
        tangents = features / math.sqrt(features.shape[-1])  # standardised features then have a norm near 1
        excess = (tangents.norm(dim=-1, keepdim=True) / self.max_norm).clamp(min=1)
        return self._from_tangents(tangents / excess)
