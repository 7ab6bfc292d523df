"""kafka-python's TLS and SASL options."""

from importlib.util import find_spec
from typing import Any

from lexgan.errors import LexganError
from lexgan_workers.kafka.oauth import TokenProvider
from lexgan_workers.settings import Settings


def build_security_config(settings: Settings) -> dict[str, Any]:
    """Return the client options for encryption and authentication, or raise if the settings conflict."""
    _validate_security_settings(settings)
    token_provider = None
    if settings.kafka_oauth_token_url:
        token_provider = TokenProvider(settings)
        token_provider.token()  # kafka-python would report a failure only as a timeout.
    return {
        "sasl_oauth_token_provider": token_provider,
        "security_protocol": settings.kafka_security,
        "ssl_cafile": settings.kafka_ca_file and str(settings.kafka_ca_file),
        "sasl_mechanism": settings.kafka_sasl_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password and settings.kafka_password.get_secret_value(),
    }


def _validate_security_settings(settings: Settings) -> None:
    protocol = settings.kafka_security
    mechanism = settings.kafka_sasl_mechanism
    token_url = settings.kafka_oauth_token_url
    has_token_file = token_url and token_url.startswith("file:")
    uses_sasl = protocol.startswith("SASL")
    if settings.kafka_password and not uses_sasl:
        raise LexganError(
            f"kafka_password is set, so kafka_security must be SASL_SSL or SASL_PLAINTEXT, not {protocol}"
        )
    if settings.kafka_ca_file and not protocol.endswith("SSL"):
        raise LexganError(f"kafka_ca_file is set, so kafka_security must be SSL or SASL_SSL, not {protocol}")
    if (uses_sasl and mechanism == "OAUTHBEARER") != bool(token_url):
        raise LexganError(
            "kafka_oauth_token_url and kafka_sasl_mechanism OAUTHBEARER need each other, and SASL in "
            f"kafka_security: they are {token_url}, {mechanism} and {protocol}"
        )
    if mechanism == "AWS_MSK_IAM":
        if protocol != "SASL_SSL":
            raise LexganError(
                f"kafka_sasl_mechanism {mechanism} needs kafka_security SASL_SSL, not {protocol}"
            )
        if not find_spec("botocore"):
            raise LexganError(
                f"kafka_sasl_mechanism {mechanism} needs botocore: install lexgan's `aws` extra"
            )
    elif uses_sasl and not has_token_file and not (settings.kafka_username and settings.kafka_password):
        raise LexganError(f"kafka_security {protocol} needs kafka_username and kafka_password")
