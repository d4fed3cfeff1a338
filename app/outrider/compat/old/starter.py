from outrider.compat.old.fit import judge_models
from outrider.fit.suggestions import CONTEXT
from outrider.hardware.machine import survey
from outrider.models.catalogue import listed
from outrider.models.starter import DRAFT_FORMAT


def memory_is_short() -> bool:
    """For the starter pair with an F16 main model."""
    main, draft = listed("SmolLM2 1.7B", "F16"), listed("SmolLM2 135M", DRAFT_FORMAT)
    return judge_models(main, draft, survey().devices, CONTEXT).word != "fits"
