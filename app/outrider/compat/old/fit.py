from outrider.fit.plan import Plan, Question
from outrider.fit.verdict import Verdict, judge
from outrider.hardware.device import Device
from outrider.models.info import ModelInfo


def card_room(plan: Plan) -> float:
    return plan.card_room


def judge_models(
    main: ModelInfo, draft: ModelInfo | None, devices: tuple[Device, ...], context: int | None = None
) -> Verdict:
    return judge(Question.of(main, draft, devices, context))
