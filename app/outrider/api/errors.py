"""A failure with its HTTP status. Each protocol gives it a shape of its own."""

from outrider.errors import EngineCrashedError, InputError, OutriderError, PromptTooLongError, RemoteError
from outrider.service.serving import QueueFullError, UnavailableError


class ApiError(OutriderError):
    """`code` and `param` are as OpenAI has them."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def headers(self) -> dict[str, str]:
        return {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(self.status, {})


class FullContextError(ApiError):
    """Clients shorten their conversation only if they know the words, which differ by protocol."""

    def __init__(self, error: PromptTooLongError) -> None:
        super().__init__(400, str(error), "context_length_exceeded")
        self.tokens, self.context = error.tokens, error.context


def api_error(error: OutriderError) -> ApiError:
    match error:
        case ApiError():
            return error
        case PromptTooLongError():
            return FullContextError(error)
        case InputError():
            return ApiError(400, str(error))
        case QueueFullError():
            return ApiError(429, str(error), "rate_limit_exceeded")
        case EngineCrashedError() | RemoteError() | UnavailableError():
            return ApiError(503, str(error), "model_unavailable")
    return ApiError(500, str(error))


def invalid(param: str, message: str) -> ApiError:
    return ApiError(400, message, param=param)


def unsupported(param: str, what: str | None = None, advice: str = "") -> ApiError:
    message = f"{what or repr(param)} is not supported. {advice}".rstrip()
    return ApiError(400, message, "unsupported_parameter", param)
