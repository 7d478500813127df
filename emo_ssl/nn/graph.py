"""DGCNN's Chebyshev graph convolution (Song et al., 2018), with the graph among the parameters."""

import torch
from torch import Tensor, nn

DEGREE_FLOOR = 1e-5  # keeps an electrode that has lost all its edges finite


class DynamicGraphConvolution(nn.Module):
    """(batch, electrodes, n_in) -> (batch, electrodes, n_out)"""

    def __init__(self, n_electrodes: int, n_in: int, n_out: int, polynomials: int) -> None:
        super().__init__()
        self.polynomials = polynomials
        self.adjacency = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_electrodes, n_electrodes)))
        self.mix = nn.Linear(polynomials * n_in, n_out)

    def scaled_laplacian(self) -> Tensor:
        """2 L / lambda_max - I for the normalised Laplacian L, taking lambda_max at its bound of 2."""
        edges = self.adjacency.relu()
        inward, outward = (edges.sum(dim=axis, keepdim=True) + DEGREE_FLOOR for axis in (1, 0))
        return -edges * (inward * outward).rsqrt()

    def forward(self, x: Tensor) -> Tensor:
        laplacian = self.scaled_laplacian()
        terms = [x, laplacian @ x]
        while len(terms) < self.polynomials:
            terms.append(2 * laplacian @ terms[-1] - terms[-2])
        return self.mix(torch.cat(terms, dim=-1))
