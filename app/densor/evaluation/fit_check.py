"""What a model's card says of its fit. `densor train` and the report both tell the user."""

from densor.evaluation.findings import Finding, Grade
from densor.model import Model

FEWEST_DEFAULT_STEPS = 300
"""What the smallest table gets. It stands in where a card does not say."""
ENOUGH_SHARE, ENOUGH_STEPS, FEWEST_STEPS = 1 / 8, 100, 30
"""On nyc_taxis and shoppers, a quarter of the default steps loses nothing. A thirtieth, some 60 steps, loses
a tenth to a fifth of the gain, and takes the classifier test from 0.55 to 0.68."""
OVERFITTING = 0.05
"""In nats. Once held-out rows do so much worse than at their best, more steps would not help."""
LEAST_GAIN = 0.1
"""In nats a row: what one pair of numbers with a correlation of 0.43 gives."""


def fit_findings(model: Model) -> list[Finding]:
    """Empty for a fit with nothing wrong. A fit that was cut short explains its learning little."""
    return cut_short(model) or learned_little(model, model.card.metrics.get("gain", LEAST_GAIN))


def cut_short(model: Model) -> list[Finding]:
    card = model.card
    if not card.curve:
        return []
    last, default = card.curve[-1], card.metrics.get("default_steps", FEWEST_DEFAULT_STEPS)
    is_past_best = last.valid < max(point.valid for point in card.curve) - OVERFITTING
    if last.step >= (FEWEST_STEPS if is_past_best else max(ENOUGH_SHARE * default, ENOUGH_STEPS)):
        return []
    schedule = card.options.recipe.schedule
    is_by_recipe = "steps" in schedule.model_fields_set and last.step >= schedule.steps
    more = "a longer --max-time" if card.options.max_time and not is_by_recipe else "more steps in the recipe"
    return [
        Finding(
            Grade.NOT_TO_BE_USED if last.step < FEWEST_STEPS else Grade.DOUBTFUL,
            f"Training was cut short: it took {last.step:,} of the {default:,.0f} steps that are usual.",
            f"Train again with {more}. If the limit was inherited, `train --fresh` drops it.",
        )
    ]


def learned_little(model: Model, gain: float) -> list[Finding]:
    """`gain` is in log-likelihood, over a model of each column on its own."""
    if gain >= LEAST_GAIN or len(model.table.columns) == 1:
        return []
    return [
        Finding(
            Grade.DOUBTFUL,
            f"The model learned little of how columns depend on each other ({gain:+.2f} nats a row), so it "
            "will notice a rare value, but not one that is wrong for its record.",
            "Check that the columns that matter were not left out, and train on more rows. "
            "If the columns really are unrelated, there is no more to learn.",
        )
    ]
