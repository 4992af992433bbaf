"""From the figures to a verdict on each use. docs/report.md lists these rules.

A figure counts against a model only if its whole sampling range does. A range too wide to tell is a doubt.
"""

from collections.abc import Iterable, Iterator

from densor.evaluation.detection import USUAL_ALPHA, Detection
from densor.evaluation.figures import Figure, percent
from densor.evaluation.findings import Finding, Grade, Verdict
from densor.evaluation.fit_check import cut_short, learned_little
from densor.evaluation.measure import Evaluation, listed

ENOUGH_ROWS = 300
"""With fewer, three times the usual false alarms can pass for chance, and the classifier finds little."""
LARGE_SHIFT = 0.2
"""A bell curve moved by half its deviation."""
JUDGED_ALPHAS = (USUAL_ALPHA, 0.05)
SMALL_ALPHA = 0.001
"""An excess here gets only a note: a few unlabelled anomalies are enough to make one."""
MANY_ALARMS, FLOOD = 2, 10
"""As multiples of alpha."""
GOOD_AUROC, GOOD_LIFT = 0.7, 5
CHANCE_AUROC, CHANCE_LIFT = 0.6, 2
"""Lift is average precision over that of a random order. It sees a model that catches only some kinds."""
DISTINCT, OBVIOUS = 0.7, 0.85
"""The classifier's AUC. Full fits of the benchmark tables mostly stay under the first."""
CLOSE, COPIED = 0.6, 0.75
"""The copying test, at which a fifth and a half of the synthetic rows could be copies."""


def scoring_verdict(found: Evaluation) -> Verdict:
    short = cut_short(found.model)
    little = learned_little(found.model, found.gain.value) if not (short or _differs(found)) else []
    alarms = _false_alarms(found), *_far_tail(found)
    findings = *short, *little, *_history(found), *_file(found), *alarms, *_labels(found)
    return Verdict("Scoring", _worst_first(findings), "Use it, at an alpha whose alerts you can review.")


def synthetic_verdict(found: Evaluation) -> Verdict:
    findings = (
        *cut_short(found.model),
        *_file(found),
        _separation(found),
        *_copying(found),
        *_whole_histories(found),
    )
    return Verdict("Synthetic data", _worst_first(findings), "Use them in place of real rows like these.")


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.grade)


def _has_drifted(found: Evaluation) -> bool:
    """A small shift counts only if it shows in the false alarms."""
    is_large = any(column.shift >= LARGE_SHIFT for column in found.drifted)
    return is_large or bool(found.drifted and _exceeded_alphas(found))


def _differs(found: Evaluation) -> bool:
    return bool(found.strange) or _has_drifted(found)


def _file(found: Evaluation) -> Iterator[Finding]:
    """Whether the file is a fair test."""
    if found.model.card.rows in (found.rows, found.normal_rows) and not found.moved and not _differs(found):
        yield Finding(
            Grade.DOUBTFUL,
            "The file has as many rows as the training data. If it is that data, it flatters the model.",
            "Evaluate on rows that the model has not seen.",
        )
    if found.normal_rows < ENOUGH_ROWS:
        yield Finding(
            Grade.DOUBTFUL,
            f"{found.normal_rows:,} normal rows are too few to show any but a gross fault.",
            f"Evaluate on at least {ENOUGH_ROWS}, and on a few thousand if you can.",
        )
    if found.strange:
        shares = listed([f"{share:.0%} of {name}" for name, share in found.strange.items()])
        yield Finding(
            Grade.DOUBTFUL,
            f"Many values are of a kind that training did not show: {shares}.",
            "Spell and round them as in training, or train again on rows that have them.",
        )
    if names := listed([column.name for column in found.drifted if column.name not in found.strange]):
        if _has_drifted(found):
            advice = "Check how it was made. If the change is real, train again on recent rows."
            yield Finding(Grade.DOUBTFUL, f"The file has drifted from the training rows, in {names}.", advice)
        else:
            why = f"The file differs a little from the training rows, in {names}."
            yield Finding(Grade.SOUND, why, "Evaluate again if that grows.")


def _history(found: Evaluation) -> Iterator[Finding]:
    if found.lacks_history:
        yield Finding(
            Grade.DOUBTFUL,
            "No history came with the file, so every entity starts as new and is judged on little.",
            "Pass the earlier events as --history.",
        )


def allowed_share(found: Evaluation, alpha: float) -> float:
    """Of normal rows flagged. The model's threshold has a sampling error too, from its held-out rows."""
    return max(MANY_ALARMS * alpha, Figure.share(alpha * found.held_out_rows, found.held_out_rows).high)


def _exceeded_alphas(found: Evaluation) -> list[float]:
    return [a for a in JUDGED_ALPHAS if found.levels[a].false_alarms.low > allowed_share(found, a)]


def _false_alarms(found: Evaluation) -> Finding:
    alpha = next(iter(_exceeded_alphas(found)), USUAL_ALPHA)
    share, rows = found.levels[alpha].false_alarms, "normal rows" if found.detection else "rows"
    why = f"At alpha {alpha}, {percent(share.value)} of {rows} are flagged, where {alpha:.0%} is expected."
    grade = _graded(share, allowed_share(found, alpha), max(FLOOD * alpha, allowed_share(found, alpha)))
    if grade == Grade.SOUND:
        if share.value > 1.5 * alpha:
            limit = percent(allowed_share(found, alpha))
            why += f" Only a share that is surely over {limit} would count against it."
        advice = "You can afford a larger alpha." if share.high < alpha / MANY_ALARMS else ""
    elif _differs(found):
        advice = "Until the file and the model agree, alpha does not give the share of false alarms."
    elif found.detection:
        advice = "Train again on rows like these. Until then, choose alpha by its alerts and precision."
    else:
        advice = "Read the most unusual rows. Name any anomalies with --label; otherwise train again."
    return Finding(grade, why, advice, "false alarms")


def _far_tail(found: Evaluation) -> Iterator[Finding]:
    share = found.levels[SMALL_ALPHA].false_alarms
    if share.low > MANY_ALARMS * SMALL_ALPHA and not _exceeded_alphas(found):
        why = f"At alpha {SMALL_ALPHA}, {percent(share.value)} are flagged, far more than {SMALL_ALPHA:.1%}."
        yield Finding(Grade.SOUND, why, "Read the most unusual rows, and choose a small alpha by its alerts.")


def _labels(found: Evaluation) -> Iterator[Finding]:
    if found.detection is None:
        yield Finding(Grade.SOUND, "With no labels, what it catches is untested.", "Pass --label to test it.")
        return
    if _differs(found):
        advice = "Judge that again once the file and the model agree."
    elif found.model.card.options.label:
        advice = "Train on more labelled rows, or add the columns that tell these anomalies apart."
    else:
        advice = "Train with --label, or add the columns that tell these anomalies apart."
    yield _ranking(found.detection, advice)._replace(figure="ranking")
    if found.learned_label:
        yield Finding(
            Grade.SOUND,
            f"The model learned {found.learned_label} as a column, and so took the anomalies for normal "
            "rows. It is hidden here, as it would be in use.",
            "Train again with --label, which learns from it.",
        )


def _ranking(ranking: Detection, advice: str) -> Finding:
    auroc, lift = ranking.auroc, ranking.average_precision.times(1 / ranking.rate)
    figures = f"AUROC {auroc.value:.2f}, and {lift.value:.1f} times the precision of a random order"
    if auroc.low >= GOOD_AUROC or lift.low >= GOOD_LIFT:
        return Finding(Grade.SOUND, f"It ranks the known anomalies well above chance: {figures}.")
    if auroc.high < CHANCE_AUROC and lift.high < CHANCE_LIFT:
        return Finding(Grade.NOT_TO_BE_USED, f"It does not find the known anomalies: {figures}.", advice)
    if auroc.value < GOOD_AUROC and lift.value < GOOD_LIFT:
        return Finding(Grade.DOUBTFUL, f"It ranks the known anomalies weakly: {figures}.", advice)
    why = f"With {ranking.anomalies:,} known anomalies, its ranking is uncertain: {figures}."
    return Finding(Grade.DOUBTFUL, why, "Evaluate on more labelled rows.")


def _graded(figure: Figure, doubtful: float, unusable: float) -> Grade:
    return Grade((figure.low > doubtful) + (figure.low > unusable))


def _separation(found: Evaluation) -> Finding:
    grade = _graded(auc := found.separation, DISTINCT, OBVIOUS)
    ease = ("finds it hard to", "can often", "can easily")[grade]
    why = f"A classifier {ease} tell synthetic rows from real ones: AUC {auc.value:.2f}, where 0.5 is best."
    if grade == Grade.SOUND:
        advice = ""
    elif _differs(found):
        advice = "They do not stand in for this file. To judge the model, use rows from the trained source."
    else:
        why += _furthest(found)
        advice = "Train longer or on more rows, or leave out what you do not need."
    return Finding(grade, why, advice, "separation")


def _furthest(found: Evaluation) -> str:
    names = [fit.name for fit in found.columns[:3] if fit.distance.is_beyond_chance]
    names = names or [" with ".join(fit.names) for fit in found.pairs[:2] if fit.distance.is_beyond_chance]
    return f" They differ most in {listed(names)}." if names else ""


def _copying(found: Evaluation) -> Iterator[Finding]:
    if (share := found.copying) is None:
        return
    figures = f"{share.value:.0%} lie nearer trained rows than held-out ones, where 50% is best"
    if (grade := _graded(share, CLOSE, COPIED)) == Grade.SOUND:
        why, advice = f"It does not copy wholesale: {figures}. That is no guarantee of privacy.", ""
    else:
        why = f"Synthetic rows copy the training rows: {figures}."
        advice = "Do not share them. Remove repeated rows, or train on more rows or for fewer steps."
    yield Finding(grade, why, advice, "copying")


def _whole_histories(found: Evaluation) -> Iterator[Finding]:
    if found.model.table.events:
        yield Finding(
            Grade.SOUND,
            "The tests take single events. The lengths, gaps and habits of whole histories are untested.",
            "Compare those that your use depends on.",
        )
