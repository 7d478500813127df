from emo_ssl.training import stage

GSCL = ["method=gscl", "folds=[0]"]


def precisions(results):
    return {name: used.get("precision") for name, used in results["folds"][0]["training"].items()}


def test_results_say_what_each_stage_used_also_if_it_came_from_the_cache(run, monkeypatch):
    expected = {"pretrain": None, "classify": "bf16"}
    assert precisions(run(*GSCL, "precision=bf16", "method.pretrain.epochs=0")[0]) == expected
    monkeypatch.delattr(stage, "fit")
    assert precisions(run(*GSCL, "precision=bf16", "method.pretrain.epochs=0")[0]) == expected
