"""Who may ask. A browser names the page in Origin, and a name that was rebound to us shows in Host."""

import hashlib
import hmac
import re

from starlette.requests import Request

from outrider.api.errors import ApiError
from outrider.api.settings import ServeSettings, is_loopback

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]+)?")


def check_source(request: Request, settings: ServeSettings) -> None:
    header = request.headers.get("host", "").lower()
    found = _HOST.fullmatch(header)
    host = found[1] or found[2] if found else ""
    own = settings.host, request.scope["server"][0], *settings.allowed_hosts
    if not is_loopback(host) and host not in map(str.lower, own):
        advice = (
            f"To allow it, serve with --allow-host {host[:100]}, or add it to the window's Allowed hosts."
        )
        raise ApiError(403, f"The host '{header[:100]}' is not allowed. {advice}", "foreign_host")
    origin = request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{header}", *origins(settings)):
        message = f"The origin '{origin[:100]}' is not allowed. See --allow-origin, or Allowed web pages."
        raise ApiError(403, message, "foreign_origin")


def origins(settings: ServeSettings) -> list[str]:
    """As a browser spells them."""
    return [each.lower().removesuffix("/") for each in settings.allowed_origins]


def check_key(request: Request, settings: ServeSettings, own_header: str | None) -> None:
    """A bearer token serves in every protocol, and some also have a header of their own."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = token * (scheme.lower() == "bearer"), request.headers.get(own_header or "", "")
    # Digests, so that the time does not depend on the key's length either.
    wanted, *keys = (hashlib.sha256(each.strip().encode()).digest() for each in (settings.api_key, *given))
    if settings.api_key and not any(hmac.compare_digest(each, wanted) for each in keys):
        header = f"{own_header}: KEY" if own_header else "Authorization: Bearer KEY"
        raise ApiError(401, f"The API key is missing or wrong. Send it as '{header}'.", "invalid_api_key")
