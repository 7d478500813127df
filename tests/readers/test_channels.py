"""Which channels are electrodes, and where they lie."""

from pathlib import Path

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from emo_ssl import Model
from emo_ssl.dsp import caps
from emo_ssl.dsp.electrodes import distances, find_electrode, interpolation_matrix, labels, nearest_sites, positions
from emo_ssl.dsp.ica import find_artefacts
from emo_ssl.errors import UserError
from emo_ssl.nn.regions import five_regions, six_regions
from emo_ssl.readers.base import Reading
from emo_ssl.readers.channels import sort_channels
from emo_ssl.readers.montages import montage_of
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.driver import run_experiment
from tests.dsp.heads import Head
from tests.layouts import write_edf

CAP = list(caps.TEN_TWENTY)
EGI = [*(f"E{n}" for n in range(1, 129)), "Cz"]
NUMBERED = [f"EEG {n}" for n in range(1, 20)]


def sockets(banks):
    return [f"{bank}{n}" for bank in banks for n in range(1, 33)]


def electrodes_of(names, cap=(), points=None, **reading):
    """In channel order. `points` are stored in the file."""
    with mne.use_log_level("error"):
        info = mne.create_info(list(names), 128, "eeg")
    for channel, point in zip(info["chs"], () if points is None else points, strict=False):
        channel["loc"][:3] = point
    return list(sort_channels(Path("a.edf"), info, Reading(**reading), cap)[0])


def centimetres_off(electrodes, sites):
    return 100 * distances(electrodes, sites).diagonal()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["TP9", "AF7", "AF8", "TP10", "Right AUX"], ["TP9", "AF7", "AF8", "TP10"]),
        (["Fp1-Cz", "EEG T3-CZ", "O1 - Cz", "ECG-Cz"], ["Fp1", "T7", "O1"]),
        (["Fp1-(A1+A2)", "EEG O1 - (M1 + M2)/2", "Cz-A1A2"], ["Fp1", "O1", "Cz"]),
        (["Pz", "F3:Pz", "F4:Pz", "Fp1-F7"], ["Pz", "F3", "F4"]),
        (["C3-M2", "C4-M1", "E1-M2", "E2-M2", "Chin", "Flow", "Thorax", "SpO2"], ["C3", "C4"]),
        (["C3", "C4", "A1", "A2", "EXG1", "EXG2", "EXG3", "DC01", "X1"], ["C3", "C4"]),
        (["AF3", "AF4", "COUNTER", "GYROX", "CQ_AF3", "CQ_AF4", "AF3_Q", "AF4_Q"], ["AF3", "AF4"]),
    ],
)
def test_sites_are_found_among_other_signals(names, expected):
    assert electrodes_of(names) == expected


@pytest.mark.parametrize(
    ("names", "reading", "cause"),
    [
        (sockets("ABCD"), {}, "biosemi128"),
        (sockets("ABCDEFGH"), {}, "biosemi256"),
        ([f"{name}-Ref" for name in sockets("ABC")], {}, "no scalp electrodes"),
        (EGI, {}, "128 of its 129 EEG channels.*GSN-HydroCel-128"),
        (NUMBERED, {}, "data.channels"),
        (["Fp1-F7", "F7-T7", "T7-P7", "Cz"], {}, "bipolar pairs"),
        ([*CAP, "F3"], {}, "two channels are named F3"),
        (sockets("ABCD"), {"montage": "biosemi64"}, "lacks 64 of its 128"),
        (sockets("A"), {"montage": "biosemi64"}, "exactly the channels of biosemi32"),
        ([*sockets("AB"), "EXG1"], {"montage": "biosemi128"}, "exactly the channels of biosemi64"),
        (EGI[:65], {"montage": "GSN-HydroCel-128"}, "exactly the channels of GSN-HydroCel-64_1.0"),
        ([f"Ch{n}" for n in range(32)], {"montage": "GSN-HydroCel-32"}, "from 0"),
        (EGI, {"montage": "biosemi46"}, "Did you mean 'biosemi"),
        (NUMBERED, {"channels": CAP[1:]}, "lists 18 sites, but a.edf has 19"),
        (NUMBERED, {"channels": ["Fp11", *CAP[1:]]}, "lists Fp11, whose position is unknown"),
    ],
)
def test_channels_that_cannot_be_placed_are_refused(names, reading, cause):
    with pytest.raises(UserError, match=cause):
        electrodes_of(names, **reading)


def test_listed_sites_name_the_eeg_channels_in_order():
    assert electrodes_of(["Ch1", "ECG", "Ch2", "Ch3", "Battery"], channels=["T3", "-", "oz"]) == ["T7", "Oz"]
    assert electrodes_of([*CAP, "F3"], channels=[*CAP, "-"]) == CAP


@pytest.mark.parametrize(
    ("montage", "banks", "expected"),
    [
        ("biosemi32", "A", {"A1": "Fp1", "A2": "AF3", "A16": "Oz", "A32": "Cz"}),
        ("biosemi64", "AB", {"A1": "Fp1", "A2": "AF7", "A28": "Iz", "B1": "Fpz", "B16": "Cz", "B32": "O2"}),
    ],
)
def test_biosemi_sockets_on_sites_are_those_sites(montage, banks, expected):
    found = dict(zip(sockets(banks), electrodes_of([*sockets(banks), "EXG1"], montage=montage), strict=True))
    assert expected.items() <= found.items()
    assert electrodes_of([*found.values(), "A1", "A2"], montage=montage) == list(found.values())  # now they are ears


@pytest.mark.parametrize(
    ("montage", "names", "sites"),
    [
        ("biosemi128", sockets("ABCD"), {"A1": "Cz", "A19": "Pz", "A23": "Oz", "C17": "Fpz", "D19": "C3", "B26": "T8"}),
        ("GSN-HydroCel-128", EGI, {"E11": "Fz", "E62": "Pz", "E75": "Oz", "E36": "C3", "E124": "F4", "E58": "P7"}),
    ],
)
def test_dense_caps_lie_beside_their_equivalent_sites(montage, names, sites):
    electrodes = electrodes_of(names, montage=montage)
    assert labels(electrodes) == names
    found = [find_electrode(name, electrodes) for name in sites]
    assert centimetres_off(found, list(sites.values())).max() < 2.1


def test_socket_c3_is_not_site_c3():
    electrodes = electrodes_of(sockets("ABCD"), montage="biosemi128")
    assert positions([find_electrode("C3", electrodes)])[0, 0] > 0.02 > 0 > positions(["C3"])[0, 0]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.sampled_from([1, 100, 1000]), st.floats(-0.1, 0.1), st.booleans())
def test_positions_in_any_frame_and_unit_come_back_to_their_sites(angles, unit, shift, by_landmarks):
    standard = mne.channels.make_standard_montage("colin27_1005").get_positions()
    unknown = [site for site in caps.DEAP if site not in CAP]
    points = {f"n{n}": standard["ch_pos"][site] for n, site in enumerate(unknown)}
    points |= {f"q{site}" if by_landmarks else site: standard["ch_pos"][site] for site in CAP}
    if by_landmarks:
        points |= {name: standard[name] for name in ("nasion", "lpa", "rpa")}
    moved = {name: unit * (Rotation.from_rotvec(angles).apply(xyz) + shift) for name, xyz in points.items()}
    assert centimetres_off(list(montage_of(moved, Path()).values()), unknown + CAP).max() < 1.5


@pytest.mark.parametrize(
    ("name", "header", "row"), [("cap.csv", "label,x,y,z\n", "{},{},{},{}"), ("cap.sfp", "", "{} {} {} {}")]
)
def test_a_file_of_positions_places_numbered_channels(tmp_path, name, header, row):
    rows = [row.format(f"Ch{n}", *xyz) for n, xyz in enumerate((1000 * positions(CAP)).round(1), 1)]
    (tmp_path / name).write_text(header + "\n".join(rows))
    assert centimetres_off(electrodes_of(NUMBERED, montage=str(tmp_path / name)), CAP).max() < 1


def test_positions_that_cannot_be_right_are_refused():
    with pytest.raises(UserError, match="far from the sites"):
        montage_of(dict(zip(CAP, positions(CAP) * [-1, 1, 1], strict=True)), Path())
    with pytest.raises(UserError, match="a position of its own"):
        electrodes_of(NUMBERED, points=np.ones((19, 3)))


def test_stored_positions_of_two_heads_are_one_cap_but_another_layout_is_not():
    first = electrodes_of(NUMBERED, points=positions(CAP))
    assert centimetres_off(first, CAP).max() < 1
    measured = positions(CAP) + np.random.default_rng(0).normal(0, 0.005, (19, 3))
    assert electrodes_of(NUMBERED, points=measured) != first == electrodes_of(NUMBERED, first, measured)
    assert len({*electrodes_of(NUMBERED, first, measured[::-1])} & {*first}) < 2


def test_a_known_cap_places_its_own_labels_and_no_other_caps():
    cap = electrodes_of(sockets("ABCD"), montage="biosemi128")
    assert electrodes_of([*sockets("ABCD"), "EXG1"], cap) == cap
    for banks in ("AB", "ABCDE"):
        with pytest.raises(UserError, match=r"data\.montage"):
            electrodes_of(sockets(banks), cap)


def test_a_known_cap_does_not_place_channels_that_count_from_zero():
    with pytest.raises(UserError, match="from 0"):
        electrodes_of([f"Ch{n}" for n in range(128)], electrodes_of(EGI, montage="GSN-HydroCel-128"))


def test_regions_of_numbered_electrodes_are_those_of_the_sites_that_they_lie_on():
    numbered = electrodes_of(NUMBERED, points=positions(CAP))
    assert nearest_sites(numbered) == CAP
    assert six_regions(numbered) == six_regions(CAP)
    by_row = {region: [CAP[numbered.index(n)] for n in names] for region, names in five_regions(numbered).items()}
    assert by_row == five_regions(CAP)


def test_blinks_are_found_and_electrodes_interpolated_on_a_dense_cap():
    cap = electrodes_of(EGI, montage="GSN-HydroCel-129")
    head = Head(cap, seconds=30)
    assert "eye" in find_artefacts(head.background() + head.blinks(), head.sfreq, cap).kinds
    field = np.exp(-((distances(cap, ["C3"]) / 0.08) ** 2))
    wanted = ["C3", "P3", "Fz"]
    expected = np.exp(-((distances(wanted, ["C3"]) / 0.08) ** 2))
    np.testing.assert_allclose(interpolation_matrix(wanted, cap) @ field, expected, atol=0.05)


def test_a_saved_model_needs_no_file_of_positions(tmp_path):
    rng, rows = np.random.default_rng(0), ["file,subject,label"]
    for number in range(8):
        signal = rng.normal(0, 10, (19, 512))
        signal[:3] *= 1 + number % 2
        rows.append(f"{write_edf(tmp_path / f'{number}.edf', signal, NUMBERED, 128)},{number // 2},{'ab'[number % 2]}")
    (tmp_path / "trials.csv").write_text("\n".join(rows))
    montage = tmp_path / "cap.sfp"
    montage.write_text("\n".join(f"E{n} {x} {y} {z}" for n, (x, y, z) in enumerate(positions(CAP), 1)))
    places = {"data.root": "trials.csv", "data.montage": "cap.sfp", "output_dir": "run", "cache_dir": "cache"}
    settings = ["method=de_linear", "data=manifest", "protocol=train_all", "logger=none"]
    run_experiment(compose_experiment(*settings, *(f"{key}={tmp_path / name}" for key, name in places.items())))
    montage.unlink()

    model = Model.load(tmp_path / "run")
    from_file = model(tmp_path / "7.edf").probabilities
    assert from_file.mean(axis=0).argmax() == 1
    in_order = [find_electrode(name, model.card.electrodes) for name in NUMBERED]
    np.testing.assert_allclose(model(signal, electrodes=in_order, sfreq=128).probabilities, from_file, atol=0.01)
    assert "interpolated E19 (absent)" in " ".join(model(signal[:-1], electrodes=NUMBERED[:-1], sfreq=128).notes)
