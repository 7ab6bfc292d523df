"""Access tokens for SASL/OAUTHBEARER, from a file or by OAuth's client credentials grant."""

import time
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings

REQUEST_TIMEOUT_SECONDS = 5
# A token is replaced after this fraction of its lifetime.
REFRESH_FRACTION = 0.5


class _TokenResponse(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """kafka-python calls `token` for each new connection."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token = ""
        self._refresh_at = 0.0

    def token(self) -> str:
        url = str(self._settings.kafka_oauth_token_url)
        try:
            if url.startswith("file:"):
                return Path.from_uri(url).read_text().strip()
            if time.monotonic() >= self._refresh_at:
                response = self._request_token(url)
                self._token = response.access_token
                self._refresh_at = time.monotonic() + REFRESH_FRACTION * response.expires_in
        except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
            raise LexganError(f"can't get a token from kafka_oauth_token_url {url}: {error}") from None
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_oauth_extensions

    def _request_token(self, url: str) -> _TokenResponse:
        settings = self._settings
        form = {"grant_type": "client_credentials"}
        if settings.kafka_oauth_scope:
            form["scope"] = settings.kafka_oauth_scope
        client_secret = settings.kafka_password.get_secret_value() if settings.kafka_password else ""
        # RFC 6749, section 2.3.1: both parts are form-encoded before Basic authentication.
        credentials = f"{quote_plus(settings.kafka_username or '')}:{quote_plus(client_secret)}"
        request = Request(url, urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {b64encode(credentials.encode()).decode()}")
        with urlopen(request, timeout=REQUEST_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(), type=_TokenResponse, strict=False)
