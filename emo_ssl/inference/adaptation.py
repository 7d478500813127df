"""Whether a call gives a model that adapts to a person enough of that person to adapt to."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from emo_ssl.errors import UserError
from emo_ssl.inference.card import Card
from emo_ssl.inference.inputs import LONGEST_WHOLE, NewTrial
from emo_ssl.methods.base import Transformation
from emo_ssl.names import listing

LARGEST_SHARE = 0.9  # of a session that one class may fill
ADJOINING_S = 1


def check_adaptation(card: Card, trials: Sequence[NewTrial], seconds: Sequence[float]) -> list[str]:
    """Refuse a session that cannot hold the classes, since adapting to it would erase its class. Returns notes."""
    if card.calibration:
        people = {trial.subject for trial in trials}
        return [f"This model is calibrated to one person, and scored {len(people)} people as that one."] * (
            len(people) > 1
        )
    if card.align_on:
        raise UserError(
            f"This model scales a person by their {card.align_on} trials, so it has to be calibrated first: "
            "python -m emo_ssl.calibrate MODEL RECORDING --out PERSONAL_MODEL."
        )
    adapting = [stage for stage in card.method.stages() if isinstance(stage, Transformation) and stage.adapts]
    notes = []
    if card.alignment != "none" or any(stage.needs_session for stage in adapting):
        sessions = defaultdict(list)
        for trial, length_s in zip(trials, seconds, strict=True):
            sessions[trial.subject, trial.session].append((trial, length_s))
        for (subject, session), members in sessions.items():
            own, lengths_s = zip(*members, strict=True)
            if shortfall := shortfall_of(card, own, lengths_s, LONGEST_WHOLE * card.trial_s):
                where = f"subject {subject}, session {session}" if subject else "this call"
                unadapted = "alignment=none" if card.alignment != "none" else "method.running_decay=1"
                raise UserError(
                    f"This model adapts to a person's session, which must hold the classes ({listing(card.classes)}) "
                    f"in about equal shares, but {where} has {shortfall}. Pass all of the session's recordings in one "
                    "call, or name the different trials of a long one with --markers, --annotations or a manifest. "
                    "For single recordings, calibrate it once with python -m emo_ssl.calibrate, "
                    f"or train a model that does not adapt: {unadapted}."
                )
        notes.append("This model adapts to each session. Its answers hold only if the classes have about equal shares.")
    elif not adapting:
        return []
    if len({trial.recording for trial in trials}) > 1 and not trials[0].subject:
        notes.append("This model adapts to a person, and took all recordings as one's. For several, use a manifest.")
    if any(not stage.needs_session for stage in adapting):
        notes.append("This model's answer for a trial depends on the trials that were given before it.")
    return notes


def shortfall_of(card: Card, trials: Sequence[NewTrial], seconds: Sequence[float], least_s: float = 0) -> str | None:
    """Why these trials cannot hold the classes in about equal shares."""
    needed = card.session_classes or len(card.classes)
    if needed == 1:
        return None
    if len(separate := _separate_trials(trials, seconds)) < needed:
        return f"only {len(separate)} of the {needed} or more separate trials that this takes"
    if sum(seconds) < least_s:
        return f"only {sum(seconds):g} s, where one training trial had {card.trial_s:g} s"
    by_label: Counter[str] = Counter()
    for trial, length_s in zip(trials, seconds, strict=True):
        by_label[trial.label.casefold()] += round(length_s)
    ((label, most),) = by_label.most_common(1)
    if label in map(str.casefold, card.classes) and most > LARGEST_SHARE * by_label.total():
        return f"{most / by_label.total():.0%} of its time in trials labelled {label}"
    if max(separate) > LARGEST_SHARE * sum(separate):
        return f"{max(separate) / sum(separate):.0%} of its time in one unbroken trial"
    return None


def _separate_trials(trials: Sequence[NewTrial], seconds: Sequence[float]) -> list[float]:
    """The length of each. Adjoining stretches that nothing tells apart may all show one state, so they count as one."""
    lengths_s: list[float] = []
    names, end_s = None, 0.0
    for trial, length_s in sorted(zip(trials, seconds, strict=True), key=lambda pair: (pair[0].source, pair[0].span_s)):
        if (trial.source, trial.label, trial.marker) != names or trial.span_s[0] > end_s + ADJOINING_S:
            lengths_s.append(0)
        lengths_s[-1] += length_s
        names, end_s = (trial.source, trial.label, trial.marker), trial.span_s[1]
    return lengths_s
