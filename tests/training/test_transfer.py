import numpy as np
import pandas as pd
import pytest
import torch

from emo_ssl import Model, UserError
from emo_ssl.runner.disclosure import disclose
from emo_ssl.runner.plan import Plan

ANOTHER_STUDY = ["data.seed=1", "data.cap=10-20", "data.sfreq=250", "data.n_classes=2", "folds=[0]"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "no_steps"),
    [("gscl", "finetune"), ("bsp_net", "finetune"), ("hyperbolic", "classify"), ("region_transformer", "train")],
)
def test_a_saved_encoder_is_carried_to_another_cap_and_task(run, experiment, method, no_steps):
    _, first = run(f"method={method}", "protocol=train_all")
    settings = [f"method={method}", f"encoder={first}", *ANOTHER_STUDY, f"method.{no_steps}.lr=1e-12", "seeds=[1]"]
    results, second = run(*settings)
    saved, tuned = Model.load(first), Model.load(second)
    before, after = (dict(model.network.named_parameters()) for model in (saved, tuned))
    kept = {name for name in before if before[name].shape == after[name].shape}
    kept = {name for name in kept if torch.allclose(before[name], after[name], atol=1e-6)}
    assert kept >= ({name for name in before if "encoder" in name} or {next(iter(before))})
    assert results["pretraining_labels"] == "directly"

    reader = experiment(*settings).data
    catalog = reader.catalog()
    trials = list(reader.read(catalog.sources[0], catalog))
    expected = pd.read_csv(second / "predictions.csv").query("subject == 1")
    signals = [trials[number - 1].signal for number in expected["trial"].unique()]
    prediction = tuned(signals, electrodes=catalog.electrodes, sfreq=250)
    np.testing.assert_allclose(prediction.probabilities, expected.filter(like="p_"), atol=1e-4)


@pytest.mark.slow
def test_an_encoder_is_refused_where_it_does_not_fit_or_has_seen_the_test_set(run, experiment):
    fold = ["method=gscl", "protocol=subject_kfold", "folds=[1]"]
    _, saved = run(*fold)
    assert Plan(experiment(*fold, f"encoder={saved}")).data.saved
    assert disclose(Plan(experiment(*fold, f"encoder={saved}", "label_fraction=0.1")))["extra_labels"]
    with pytest.raises(UserError, match=r"saved encoder was trained on.*test it on the same subject"):
        Plan(experiment("method=gscl", f"encoder={saved}", "preprocessing.band=[5,40]"))
    with pytest.raises(UserError, match=r"saved encoder was trained on.*test it on the same stimulus"):
        Plan(experiment("method=gscl", f"encoder={saved}", "protocol=unseen", "folds=[1]"))
    for misfit in ("method=eegnet", "budget=quick", "method.width=1"):
        with pytest.raises(UserError, match="Use method=gscl budget=smoke"):
            Plan(experiment("method=gscl", f"encoder={saved}", *ANOTHER_STUDY, misfit))
    # As after a release changes a budget: naming the budget is no remedy then.
    changed = ["method=gscl", f"encoder={saved}", *ANOTHER_STUDY, "method.finetune.lr=0.5", "method.training=probe"]
    with pytest.raises(UserError, match=r"Unlike this run, it has method\.stem_s=null$"):
        Plan(experiment(*changed, "method.stem_s=0.25"))
