"""Whether a call gives a model that adapts to a person enough of that person to adapt to."""

from collections import defaultdict
from collections.abc import Sequence

from emo_ssl.errors import UserError
from emo_ssl.inference.card import Card
from emo_ssl.inference.inputs import LONGEST_WHOLE, NewTrial
from emo_ssl.methods.base import Transformation
from emo_ssl.names import listing


def check_adaptation(card: Card, trials: Sequence[NewTrial], seconds: Sequence[float]) -> list[str]:
    """Refuse a session that cannot hold the classes, since adapting to it would erase its class. Returns notes."""
    adapting = [stage for stage in card.method.stages() if isinstance(stage, Transformation) and stage.adapts]
    notes = []
    if card.alignment != "none" or any(stage.needs_session for stage in adapting):
        sessions = defaultdict(list)
        for trial, length_s in zip(trials, seconds, strict=True):
            sessions[trial.subject, trial.session].append((trial, length_s))
        for (subject, session), members in sessions.items():
            own, lengths_s = zip(*members, strict=True)
            if shortfall := _shortfall(card, own, sum(lengths_s)):
                raise UserError(
                    f"This model adapts to a person's session, which must hold the classes ({listing(card.classes)}) "
                    f"in about equal shares, but {f'subject {subject}, session {session}' if subject else 'this call'} "
                    f"has {shortfall}. Pass all of the session's recordings in one call, or name the trials of a long "
                    "one with --annotations or a manifest. For single recordings, train a model that does not adapt: "
                    f"{'alignment=none' if card.alignment != 'none' else 'method.running_decay=1'}."
                )
    elif not adapting:
        return []
    if len({trial.recording for trial in trials}) > 1 and not trials[0].subject:
        notes.append("This model adapts to a person, and took all recordings as one's. For several, use a manifest.")
    if any(not stage.needs_session for stage in adapting):
        notes.append("This model's answer for a trial depends on the trials that were given before it.")
    return notes


def _shortfall(card: Card, trials: Sequence[NewTrial], seconds: float) -> str | None:
    needed = card.session_classes or len(card.classes)
    # The stretches of a long recording may all show one state, so they count once.
    n_trials = len({(trial.recording, 0 if trial.is_stretch else trial.start_s) for trial in trials})
    labels = {trial.label for trial in trials}
    if n_trials < needed:
        return f"only {n_trials} of the {needed} or more trials that this takes"
    if needed > 1 and seconds < LONGEST_WHOLE * card.trial_s:
        return f"only {seconds:g} s, where one training trial had {card.trial_s:g} s"
    if needed > 1 and len(labels) == 1 and labels <= set(card.classes):
        return f"only trials labelled {labels.pop()}"
    return None
