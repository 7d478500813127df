"""TF32, DTW on the device and compilation, as far as a CPU can follow them."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from emo_ssl.data.loader import Placement
from emo_ssl.nn import dtw
from emo_ssl.nn.tf32 import tf32
from tests.plain import gscl as plain

META = torch.device("meta")


@pytest.mark.parametrize(("shape", "table_values"), [((5, 3, 6, 20), 2**27), ((5, 3, 6, 20), 3000), ((2, 1, 1, 1), 1)])
def test_dtw_for_a_gpu_equals_tslearns(monkeypatch, shape, table_values):
    monkeypatch.setattr(dtw, "TABLE_VALUES", table_values)
    x = 20 * torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 4000
    x[0, 0, 0, 0] += 1000  # an artefact
    with torch.autocast("cpu"):
        distances = dtw.batched_dtw(x.transpose(0, 1)).mean(dim=0)
    torch.testing.assert_close(distances.double(), plain.clip_distances(x), rtol=1e-4, atol=0)


def test_each_batch_gets_its_own_distances_when_several_share_a_call():
    xs = [torch.randn(clips, 2, 3, 8, generator=torch.Generator().manual_seed(n)) for n, clips in enumerate([4, 4, 3])]
    calls = []
    placement = Placement(META, derive=lambda stack: calls.append(len(stack)) or dtw.clip_distances(stack))
    for expected, (x, distances) in zip(xs, placement.with_derived(iter(xs)), strict=True):
        assert x is expected
        torch.testing.assert_close(distances.double(), plain.clip_distances(x), rtol=1e-4, atol=0)
    assert calls == [2, 1]


def test_batches_on_a_device_share_their_dtws_launches_and_never_leave_it():
    class Count(TorchDispatchMode):
        launches = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            self.launches += not func.is_view
            return func(*args, **kwargs or {})

    counts = []
    for n_batches in (1, 20):
        with Count() as count:
            assert dtw.clip_distances(torch.empty(n_batches, 8, 4, 32, 16, device=META)).is_meta
        counts.append(count.launches)
    assert counts[1] < 1.1 * counts[0]


def flags():
    backends, older = torch.backends, []
    for read in (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32):
        try:
            older.append(read())
        except RuntimeError:
            older.append("refused")
    return *older, *(
        each.fp32_precision for each in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)
    )


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(
    "users_choice",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    ],
)
def test_tf32_is_set_in_both_of_torchs_ways_and_then_restored(users_choice, enabled):
    at_first = flags()
    with tf32(enabled=False):
        torch.backends.cudnn.allow_tf32 = True  # torch's default
        users_choice()
        before = flags()
        with tf32(enabled=enabled):
            assert flags()[:4] == (("high", True, "tf32", "tf32") if enabled else ("highest", False, "ieee", "ieee"))
        assert flags() == before
    assert flags() == at_first
