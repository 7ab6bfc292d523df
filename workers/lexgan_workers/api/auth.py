"""Bearer token authentication and permissions for the HTTP API."""

from collections.abc import Container
from hashlib import sha256
from typing import Literal, NamedTuple

from fastapi import HTTPException, Request
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings

Permission = Literal["score", "review"]

# The user names of the `api_token` and `metrics_token` settings.
ADMIN_USER_NAME = "admin"
MONITOR_USER_NAME = "monitor"

# A page may load from and connect to its own origin only, and no string can be injected as a script.
SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class User(NamedTuple):
    name: str
    permissions: frozenset[Permission]


class TokenRegistry:
    """Maps the configured tokens to users.

    Tokens are stored as SHA-256 digests, so the duration of a lookup reveals nothing about a token.
    """

    def __init__(self, settings: Settings) -> None:
        self._users_by_digest: dict[bytes, User] = {}
        if settings.api_token:
            self._add_user(ADMIN_USER_NAME, settings.api_token, "score", "review")
        for user_name, token in settings.review_tokens.items():
            self._add_user(user_name, token, "score", "review")
        for user_name, token in settings.score_tokens.items():
            self._add_user(user_name, token, "score")
        if settings.metrics_token:
            self._add_user(MONITOR_USER_NAME, settings.metrics_token)

    def find_user(self, authorization_header: str) -> User | None:
        """Return the user whose bearer token is in `authorization_header`, or None."""
        scheme, _, token = authorization_header.partition(" ")
        if scheme.lower() != "bearer":
            return None
        return self._users_by_digest.get(_hash_token(token.strip()))

    def _add_user(self, user_name: str, token: SecretStr, *permissions: Permission) -> None:
        token_digest = _hash_token(token.get_secret_value())
        self._users_by_digest[token_digest] = User(user_name, frozenset(permissions))


class AuthMiddleware:
    """Requires a valid token outside `public_paths`, and adds `SECURITY_HEADERS` to every response.

    It wraps the whole application, so a new route cannot be left unauthenticated by mistake.
    """

    def __init__(self, app: ASGIApp, token_registry: TokenRegistry, public_paths: Container[str]) -> None:
        self._app = app
        self._token_registry = token_registry
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in self._public_paths:
            authorization_header = Headers(scope=scope).get("authorization", "")
            scope["user"] = self._token_registry.find_user(authorization_header)
            if not scope["user"]:
                error_body = {"detail": "a valid token is required, as `Authorization: Bearer TOKEN`"}
                app = JSONResponse(error_body, 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send_with_security_headers)


def require_permission(request: Request, permission: Permission) -> str:
    """Return the authenticated user's name, or raise HTTP 403 if the user lacks `permission`."""
    user: User = request.user
    if permission not in user.permissions:
        raise HTTPException(403, f"this token does not have the '{permission}' permission")
    return user.name


def require_token(settings: Settings) -> None:
    """Raise LexganError if `settings` has no token. Call it before listening on a non-loopback address."""
    if not settings.tokens:
        raise LexganError("the HTTP API would be reachable from other machines: set LEXGAN_API_TOKEN")


def _hash_token(token: str) -> bytes:
    return sha256(token.encode()).digest()
