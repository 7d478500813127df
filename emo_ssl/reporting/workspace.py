"""The W&B dashboard that compares experiments."""

from typing import Any

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

from emo_ssl.reporting.wording import METRIC_NAMES, Note

MOST_SHOWN = 40
_RESULTS = METRIC_NAMES | {"trial_accuracy": "Accuracy per trial", "over_floor": "Accuracy above chance or majority"}
_CURVES = {
    "pretrain": {"train_loss": "Loss"},
    "classify": {
        "train_loss": "Training loss",
        "val_loss": "Validation loss",
        "train_accuracy": "Training accuracy",
        "val_accuracy": "Validation accuracy",
    },
}
_FIGURES = {
    "subjects": "Each subject's accuracy",
    "confusion": "Confusion matrix",
    "training": "Training curves",
    "scalp": "Attention on the scalp",
}


def comparison_workspace(entity: str, project: str, *, leaky: bool = False) -> ws.Workspace:
    """Leaky and leak-free runs never share a dashboard.

    It shows summary runs only. Left to average the folds, W&B would count interrupted attempts, and stop at 100 runs.
    """
    guide = (
        "Each group is one experiment. Its name gives the data, the protocol and its notes; "
        "compare only groups that agree in all three.\n\n"
        + "\n".join(f"- **{note.word}**: {note.meaning}" for note in Note)
    )
    results = [_bars(title, key) for key, title in _RESULTS.items()]
    folds = _bars("Accuracy of the worst and the best fold", "worst_fold", "best_fold")
    figures = [wr.MediaBrowser(title=title, media_keys=[f"figures/{key}"]) for key, title in _FIGURES.items()]
    tables = [wr.WeavePanelSummaryTable(table_name=f"tables/{name}") for name in ("scores", "subjects")]
    sections: dict[str, list[Any]] = {
        "Results": [wr.MarkdownPanel(markdown=guide), *results, folds],
        "Tables": tables,
        "Figures": figures,
        "Pretraining": _curves("pretrain"),
        "Classifier": _curves("classify"),
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="emo_ssl LEAKY runs" if leaky else "emo_ssl comparison",
        sections=[ws.Section(name=name, panels=panels, is_open=True) for name, panels in sections.items()],
        settings=ws.WorkspaceSettings(max_runs=MOST_SHOWN),
        runset_settings=ws.RunsetSettings(
            filters=ws.And(
                ws.Config("leaky") == leaky, ws.Metric("JobType") == "summary", ws.Metric("State") == "finished"
            ),
            groupby=[ws.Config("experiment")],
            order=[ws.Ordering(ws.Config("experiment"))],  # by data and protocol, never by score
        ),
    )


def _bars(title: str, *keys: str) -> wr.BarPlot:
    return wr.BarPlot(
        title=title,
        metrics=[f"result/{key}" for key in keys],
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_bars_to_show=MOST_SHOWN,
    )


def _curves(stage: str) -> list[wr.LinePlot]:
    return [
        wr.LinePlot(title=title, x=f"mean_{stage}/epoch", y=[f"mean_{stage}/{key}"], groupby_rangefunc="minmax")
        for key, title in _CURVES[stage].items()
    ]
