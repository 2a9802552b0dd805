"""Says, before anything is trained, which arms a study is too short for."""

from pathlib import Path

from thriftseg.studies.plans import FinetunePlan, PretrainPlan, StagePlan, WeightsPlan

MANY_CLASSES = 10
LEAST_PIXELS = 2e9
"""Over all steps. On VOC, a tenth of this left such arms near 0.07, where the paper's 4e10 gives 0.36."""


def hopeless_arms(plans: dict[str, StagePlan], classes: int, labelled: int) -> list[str]:
    """Those that must learn many classes from random weights, in too few steps."""
    makers = {plan.out: plan for plan in plans.values()}

    def is_random(start: Path) -> bool:
        if isinstance(maker := makers[start], PretrainPlan):
            return "teacher" not in maker.fetched and is_random(maker.start)
        return isinstance(maker, WeightsPlan) and maker.random

    def is_short(plan: FinetunePlan) -> bool:
        return plan.recipe.total_steps(labelled) * plan.recipe.batch_size * plan.recipe.size**2 < LEAST_PIXELS

    trainings = [plan for plan in plans.values() if isinstance(plan, FinetunePlan) and classes > MANY_CLASSES]
    whole = (plan for plan in trainings if plan.labels.budget in (None, 100))
    return list(dict.fromkeys(plan.arm for plan in whole if is_random(plan.start) and is_short(plan)))


def outlook(plans: dict[str, StagePlan], classes: int, labelled: int) -> str | None:
    if len(arms := hopeless_arms(plans, classes, labelled)) < 2:  # one alone is a baseline
        return None
    return (
        f"This study is too short to tell {', '.join(arms)} apart: from random weights, {classes} classes take far "
        "more steps than `finetune` gives. Use `profile: paper` on a GPU, or leave them out with `skip`."
    )
