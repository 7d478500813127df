import json
import shutil
from hashlib import shake_128
from pathlib import Path

import numpy as np
import pytest

from emo_ssl import Model, UserError
from emo_ssl.data.signatures import agreements, landmarks_of
from emo_ssl.dsp import caps

# Saved by the release that introduced each format, and never to be regenerated.
SAVED = sorted((Path(__file__).parent / "saved_models").glob("format*/*"))


def probe():
    """(14 electrodes, 8 s at 128 Hz) in closed form, so that no random generator has to stay the same."""
    electrode, time = np.arange(14)[:, None], np.arange(8 * 128) / 128
    return sum(30 / hz * np.sin(2 * np.pi * (hz + electrode / 7) * time + hz * electrode) for hz in range(1, 50, 3))


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_models_of_past_releases_open_and_predict_as_they_did(folder):
    prediction = Model.load(folder, "cpu")(probe(), electrodes=caps.DREAMER, sfreq=128)
    np.testing.assert_allclose(prediction.probabilities, json.loads((folder / "expected.json").read_text()), atol=1e-4)


def training_signal(number):
    """(14 electrodes, 6 s at 128 Hz) of the noise that the stored model of format 2 was trained on."""
    return np.frombuffer(shake_128(bytes([number])).digest(14 * 768), np.int8).reshape(14, 768) / 4


def test_a_stored_model_still_recognises_what_it_was_trained_on():
    trained_on = Model.load(Path(__file__).parent / "saved_models/format2/eegnet", "cpu").card.trained_on
    cut = [f":{landmarks_of(training_signal(number)[:, 50:], 128, caps.DREAMER)}" for number in range(7)]
    shares = {index: share for index, _, _, share in agreements(cut, trained_on)}
    assert shares.keys() == set(range(6))
    assert min(shares.values()) > 0.9


def edit_card(folder, **changes):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: edit_card(folder, format_version=99), "model format 99.*Upgrade"),
        (lambda folder: edit_card(folder, classes=["c", "b", "a"]), "damaged.*checksum"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"\0" * 99), "damaged.*checksum"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "incomplete"),
        (lambda folder: (folder / "model.json").unlink(), "incomplete"),
        (lambda folder: (folder / "model.json").write_text('{"format_'), "damaged"),
        (lambda folder: (folder / "model.json").write_text("[]"), "damaged"),
        (shutil.rmtree, "no model in"),
        (lambda folder: shutil.copytree(folder, folder.with_name("second")), "holds 2 models.*train_all"),
    ],
)
def test_what_cannot_be_opened_is_refused_with_its_cause(tmp_path, damage, cause):
    damage(shutil.copytree(SAVED[0], tmp_path / "models" / "first"))
    with pytest.raises(UserError, match=cause):
        Model.load(tmp_path)
