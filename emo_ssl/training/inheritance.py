"""Starting from a saved model's encoder instead of pretraining one."""

from dataclasses import replace

from torch import nn

from emo_ssl.data.samplers import InOrder
from emo_ssl.data.split import LeakError, Split
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.methods.base import Method, Stage, Training
from emo_ssl.methods.modules import Encoder


def preprocessing_for(saved: Model, wanted: Preprocessing) -> Preprocessing:
    """`wanted`, at the sampling rate for which the saved filters were learnt."""
    rate = saved.card.preprocessing.rate
    if wanted.sfreq not in (None, rate):
        raise UserError(f"The saved encoder works at {rate:g} Hz. Set preprocessing.sfreq={rate:g}.")
    return wanted if saved.card.takes_ready_made_de else wanted.model_copy(update={"sfreq": rate})


def stages_from(saved: Model, method: Method, stages: list[Stage]) -> list[Stage]:
    """The method's stages, with any pretraining cut to no epochs."""
    if type(method) is not type(saved.card.method):
        raise _mismatch(saved)
    first, *rest = stages
    if isinstance(first, Training) and first.pretraining:
        untrained = first.settings.model_copy(update={"epochs": 0})
        first = replace(first, settings=untrained, sampler=InOrder(batch_size=2**31), validates=False)
    return [first, *rest]


def seen_by(saved: Model, windows: Windows) -> Windows:
    """Those of the windows whose trials the saved model was trained on."""
    return windows[windows.store.trials["raw_digest"].isin(saved.card.trained_on).to_numpy()[windows.trial]]


def require_unseen(seen: Windows, split: Split) -> None:
    try:
        split.guard(seen, split.validation[:0])
    except LeakError as leak:
        raise UserError(
            f"The saved encoder was trained on what this protocol holds out. {leak} "
            "Use other recordings, the fold that held them out, or protocol=train_all."
        ) from leak


def inherit(module: nn.Module, saved: Model) -> None:
    """Copy the saved encoder into `module`; from a method without one, every layer but that which names the classes."""
    donors = {type(part): part for part in saved.network.modules()}
    heirs = [part for part in module.modules() if part is not module and type(part) in donors and _holds_encoder(part)]
    ours, theirs = (heirs[0], donors[type(heirs[0])]) if heirs else (module, donors.get(type(module), saved.network))
    own, given = ours.state_dict(), theirs.state_dict()
    fitting = {name: value for name, value in given.items() if name in own and own[name].shape == value.shape}
    reshaped = [own[name] for name in own.keys() & given.keys() - fitting.keys()]
    classes = len(module.task.classes)  # type: ignore[union-attr,arg-type]
    if not fitting or (not heirs and own.keys() != given.keys()) or any(classes not in own.shape for own in reshaped):
        raise _mismatch(saved)
    ours.load_state_dict(fitting, strict=False)


def _holds_encoder(module: nn.Module) -> bool:
    return not type(module).__module__.startswith("torch.") and any(isinstance(m, Encoder) for m in module.modules())


def _mismatch(saved: Model) -> UserError:
    budget = saved.card.origin.get("budget", "paper")
    return UserError(
        f"The saved encoder does not fit this network. Use method={saved.card.method.name()} budget={budget}, "
        "with the sizes and the window length in its model.json."
    )
