"""Failures in the shape that OpenAI's clients expect, on all of its routes."""

from outrider.api.codecs.base import Json
from outrider.api.errors import ApiError, FullContextError


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = "rate_limit_error" if error.status == 429 else kind
    message = str(error)
    if isinstance(error, FullContextError):  # LiteLLM, and so aider, goes by these words and not the code
        message += f" This model's maximum context length is {error.context} tokens."
    return {"error": {"message": message, "type": kind, "param": error.param, "code": error.code}}
