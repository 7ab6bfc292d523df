"""The settings, and their loading from `LEXGAN_*` environment variables and a TOML file."""

import json
import os
import re
import sys
import tomllib
from base64 import b64decode
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from lexgan.errors import LexganError
from lexgan.feeds.messages import Decoder
from lexgan.feeds.trusted_authors import TrustedAuthors

VARIABLE_PREFIX = "LEXGAN_"
CONFIG_PATH_VARIABLE = "LEXGAN_CONFIG"
DEFAULT_CONFIG_PATH = Path("lexgan.toml")
# A shorter token may be a common word, and redacting that word would corrupt unrelated messages.
MIN_REDACTED_TOKEN_LENGTH = 8
WEBHOOK_SECRET_PREFIX = "whsec_"
MIN_WEBHOOK_KEY_BYTES = 16
URL_PASSWORD_PATTERN = re.compile(r"(?://[^:]*:|password=)(.+(?=@)|(?<==)[^&]+)")


def _parse_comma_separated_list(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _parse_json_object(value: object) -> object:
    try:
        return json.loads(value or "{}") if isinstance(value, str) else value
    except ValueError:
        raise ValueError("must be a JSON object") from None


def _validate_token(token: SecretStr) -> SecretStr:
    """Return `token` without surrounding whitespace. Raise ValueError if it is invalid in an HTTP header."""
    stripped_token = token.get_secret_value().strip()
    if not re.fullmatch("[!-~]+", stripped_token):
        raise ValueError("a token must consist of printable ASCII characters, without spaces")
    return SecretStr(stripped_token)


def _validate_webhook_url(url: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(AnyHttpUrl(url.get_secret_value())))
    except ValidationError:
        raise ValueError("must be an http or https URL") from None


def decode_webhook_secret(secret: SecretStr) -> bytes:
    """Return the key in a Standard Webhooks secret. Raise ValueError if it is malformed or short."""
    encoded_key = secret.get_secret_value().strip().removeprefix(WEBHOOK_SECRET_PREFIX).rstrip("=")
    with suppress(ValueError):
        key = b64decode(encoded_key + "=" * (-len(encoded_key) % 4), validate=True)
        if len(key) >= MIN_WEBHOOK_KEY_BYTES:
            return key
    raise ValueError(
        f"must be {WEBHOOK_SECRET_PREFIX} and at least {MIN_WEBHOOK_KEY_BYTES} bytes in base64, "
        f"as from `echo {WEBHOOK_SECRET_PREFIX}$(openssl rand -base64 32)`"
    )


def _validate_webhook_secret(secret: SecretStr) -> SecretStr:
    decode_webhook_secret(secret)
    return secret


def _make_path_absolute(location: object) -> object:
    """Return `location` as an absolute path, unless it is a URI or empty.

    Replicas run with a different working directory and a different home directory.
    """
    if not isinstance(location, str) or not location or "://" in location:
        return location or None
    return str(Path(location).expanduser().absolute())


def _resolve_reranker_model(name: object) -> object:
    """Make a directory absolute, because replicas have another working directory. Keep a hub name."""
    if isinstance(name, str) and name and (directory := Path(name).expanduser()).is_dir():
        return str(directory.absolute())
    return name or None


def _validate_trusted_authors(entries: tuple[str, ...]) -> tuple[str, ...]:
    TrustedAuthors(entries)
    return entries


StringList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_comma_separated_list)]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,249}$")]
EmptyIsNone = BeforeValidator(lambda value: value or None)
Token = Annotated[SecretStr, AfterValidator(_validate_token)]
TokensByName = Annotated[dict[str, Token], NoDecode, BeforeValidator(_parse_json_object)]
KafkaOptions = Annotated[dict[str, Any], NoDecode, BeforeValidator(_parse_json_object)]
WebhookUrl = Annotated[SecretStr, AfterValidator(_validate_webhook_url)]
WebhookSecret = Annotated[SecretStr, AfterValidator(_validate_webhook_secret)]
RetentionDays = Annotated[float, Field(gt=0, le=36_500)]


class Settings(BaseSettings):
    """All settings. `make docs` generates the table in docs/settings.md from the fields' docstrings."""

    model_config = SettingsConfigDict(
        env_prefix=VARIABLE_PREFIX, frozen=True, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    model: Annotated[Path | None, BeforeValidator(_make_path_absolute)] = None
    """This model directory replaces the starter model."""
    model_store: Annotated[SecretStr | None, BeforeValidator(_make_path_absolute)] = None
    """The store is a directory or a URI (`s3://bucket/models?region=eu-west-1`), and overrides `model`."""
    device: Literal["cpu", "gpu"] = "cpu"
    """`scan` and the stream run on `cpu` or `gpu` (needs the `train` extra; not known to be faster)."""
    reranker_model: Annotated[str | None, BeforeValidator(_resolve_reranker_model)] = None
    """This ONNX sentence encoder, a hub name or a directory, rescores the best claim matches."""
    id_path: Annotated[str | None, EmptyIsNone] = None
    """This dotted path locates the id in custom JSON."""
    text_path: Annotated[str | None, EmptyIsNone] = None
    """This dotted path locates the text."""
    copy_fields: StringList = ()
    """A verdict's `fields` copies these input fields."""
    trusted_authors: Annotated[StringList, AfterValidator(_validate_trusted_authors)] = ()
    """Only claims and reviews flag the posts of these accounts: `PLATFORM:ID` or `PLATFORM:@HANDLE`."""

    kafka_servers: StringList = Field(("127.0.0.1:9092",), min_length=1)
    """Clients bootstrap from these brokers."""
    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """Clients also support `SSL`, `SASL_PLAINTEXT` and `SASL_SSL`."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = (
        "PLAIN"
    )
    """SASL also supports `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` and `AWS_MSK_IAM`."""
    kafka_username: Annotated[str | None, EmptyIsNone] = None
    """SASL uses this username, or OAuth client id."""
    kafka_password: Annotated[SecretStr | None, EmptyIsNone] = None
    """SASL uses this password, or OAuth client secret."""
    kafka_oauth_token_url: Annotated[str | None, EmptyIsNone] = Field(None, pattern="^(https?|file):")
    """`OAUTHBEARER` requests tokens from this endpoint, or reads them from this `file:` URL."""
    kafka_oauth_scope: Annotated[str | None, EmptyIsNone] = None
    """Token requests have this scope."""
    kafka_oauth_extensions: KafkaOptions = Field({})
    """`OAUTHBEARER` sends these SASL extensions."""
    kafka_ca_file: Annotated[FilePath | None, EmptyIsNone] = None
    """This PEM file replaces the system's CA certificates."""
    kafka_options: KafkaOptions = Field({}, repr=False)
    """kafka-python receives these options."""

    group: str = Field("lexgan", min_length=1)
    """The stream joins this consumer group. Transactional ids start with `GROUP-`."""
    start: Literal["earliest", "latest"] = "earliest"
    """A group without offsets starts at `earliest` or `latest`."""
    delivery: Literal["exactly-once", "at-least-once"] = "exactly-once"
    """A broker without transactions needs `at-least-once`."""
    batch_size: int = Field(4000, gt=0)
    """A batch (one transaction) is limited to this many records and 4 MiB. It never waits to fill."""
    stall_seconds: float = Field(30, gt=0)
    """`/healthz` fails after this long without progress."""
    scale_up_seconds: float = Field(15, ge=0)
    """Autoscaling adds replicas after a backlog lasts this long."""
    scale_down_seconds: float = Field(300, ge=0)
    """Autoscaling removes a replica after low load lasts this long."""

    input_topic: TopicName = "posts"
    """The stream consumes this topic."""
    flagged_topic: TopicName = "posts.flagged"
    """This topic holds flagged verdicts."""
    anomalous_topic: TopicName = "posts.anomalous"
    """This topic holds anomalous verdicts."""
    passed_topic: Annotated[TopicName | None, EmptyIsNone] = None
    """This topic, if set, holds passed verdicts."""
    audit_topic: TopicName = "posts.audit"
    """This topic holds the sample of passed verdicts."""
    spread_topic: TopicName = "posts.spread"
    """This topic holds each replica's post counts of its largest stories."""
    dead_topic: TopicName = "posts.dead"
    """This topic holds records that got no verdict."""
    deleted_topic: TopicName = "posts.deleted"
    """This topic holds the delete notices of posts and accounts."""
    edited_topic: TopicName = "posts.edited"
    """This topic holds the passed verdicts on edits of flagged or anomalous posts."""
    actions_topic: TopicName = "posts.actions"
    """This topic holds the history of reviews, and the actions on posts."""
    feedback_topic: TopicName = "posts.feedback"
    """This topic holds moderators' reviews."""
    claims_topic: TopicName = "posts.claims"
    """This topic holds fact-checked claims."""
    undelivered_topic: TopicName = "posts.undelivered"
    """This topic holds the events that the webhook's receiver refused."""

    redis_url: Annotated[SecretStr | None, EmptyIsNone] = SecretStr("redis://127.0.0.1:6379")
    """An empty URL disables the cache. TLS uses `rediss://:PASSWORD@HOST:PORT?ssl_ca_certs=FILE`."""
    cache_seconds: int = Field(86_400, gt=0)
    """Redis keeps scores and verdicts, with their text, this long."""

    api_token: Annotated[Token | None, EmptyIsNone] = None
    """This token has all permissions, as `admin`."""
    review_tokens: TokensByName = Field({})
    """These tokens, keyed by reviewer, may review and score."""
    score_tokens: TokensByName = Field({})
    """These tokens, keyed by name, may only score."""
    metrics_token: Annotated[Token | None, EmptyIsNone] = None
    """This token may only read metrics."""
    queue_stories: int = Field(10_000, gt=0)
    """Each review queue view holds at most this many stories."""
    queue_hours: float = Field(24, gt=0, le=8760)
    """A story leaves the queue this long after its last post."""
    audit_sample_rate: float = Field(0.001, ge=0, le=1)
    """At most this fraction of passed posts goes to the audit view, whose reviews estimate recall."""
    spreading_stories: int = Field(10, ge=0, le=50)
    """The statistics list this many spreading stories. With 0, the stream counts none."""
    feedback_entries: int = Field(100_000, gt=0)
    """At most this many reviews apply, newest first."""
    feedback_days: RetentionDays = 30
    """A review applies this long."""

    archive_days: RetentionDays = 90
    """The archive keeps reviews and sampled posts this long."""
    promotion: Literal["automatic", "on-approval"] = "automatic"
    """With `on-approval`, a passing candidate waits for `lexgan models promote`."""
    max_flag_rate: float = Field(0.1, gt=0, le=1)
    """A model that flags more than this fraction of posts is not promoted, or else fires an alert."""

    webhook_url: Annotated[WebhookUrl | None, EmptyIsNone] = None
    """Each event of `actions_topic` is posted to this http or https URL."""
    webhook_secret: Annotated[WebhookSecret | None, EmptyIsNone] = None
    """This key signs the webhook's requests: `whsec_` and at least 16 bytes in base64."""

    @model_validator(mode="after")
    def _validate_topics_and_tokens(self) -> Self:
        if self.input_topic in self.output_topics:
            raise ValueError(f"the input topic '{self.input_topic}' is also an output topic")
        dedicated_topics = {
            "audit_topic": self.audit_topic,
            "spread_topic": self.spread_topic,
            "deleted_topic": self.deleted_topic,
            "edited_topic": self.edited_topic,
            "actions_topic": self.actions_topic,
            "feedback_topic": self.feedback_topic,
            "claims_topic": self.claims_topic,
            "undelivered_topic": self.undelivered_topic,
        }
        for setting_name, topic in dedicated_topics.items():
            if self.topics.count(topic) > 1:
                raise ValueError(f"{setting_name} '{topic}' must differ from every other topic")
        if len(set(self.tokens)) < len(self.tokens):
            raise ValueError("two of the HTTP API's tokens are the same")
        if self.webhook_url and not self.webhook_secret:
            raise ValueError("webhook_url needs webhook_secret, which signs the requests")
        return self

    @property
    def output_topics(self) -> list[str]:
        """The topics to which the stream publishes."""
        topics = (
            self.flagged_topic,
            self.anomalous_topic,
            self.passed_topic,
            self.audit_topic,
            self.spread_topic,
            self.dead_topic,
            self.deleted_topic,
            self.edited_topic,
        )
        return [topic for topic in topics if topic]

    @property
    def topics(self) -> list[str]:
        """All configured topics."""
        return [
            self.input_topic,
            *self.output_topics,
            self.feedback_topic,
            self.actions_topic,
            self.undelivered_topic,
            self.claims_topic,
        ]

    @property
    def tokens(self) -> list[str]:
        """All tokens of the HTTP API, in plain text."""
        tokens = self.api_token, self.metrics_token, *self.review_tokens.values(), *self.score_tokens.values()
        return [token.get_secret_value() for token in tokens if token]

    @property
    def secrets(self) -> list[str]:
        """The values to redact from logs and error messages, both as configured and percent-decoded."""
        secret_fields = {
            "kafka_password": self.kafka_password,
            "redis_url": self.redis_url,
            "model_store": self.model_store,
        }
        plain_values = {name: value.get_secret_value() for name, value in secret_fields.items() if value}
        secrets = [token for token in self.tokens if len(token) >= MIN_REDACTED_TOKEN_LENGTH]
        # A webhook's URL may have a token in its path or query.
        secrets += [value.get_secret_value() for value in (self.webhook_url, self.webhook_secret) if value]
        for name, value in [*plain_values.items(), *self.kafka_options.items()]:
            secrets += [str(value)] if "password" in name else URL_PASSWORD_PATTERN.findall(str(value))
        return [variant for secret in secrets if secret for variant in (secret, unquote(secret))]

    def create_decoder(self) -> Decoder:
        return Decoder(id_path=self.id_path, text_path=self.text_path, copy_fields=self.copy_fields)


def redact_secrets(text: str, secrets: list[str]) -> str:
    """Return `text` with every occurrence of one of `secrets` replaced by `***`."""
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def load_settings() -> Settings:
    """Load the settings from the environment and the TOML file. A variable replaces the file's value.

    Raises:
        LexganError: The file is unreadable, one of its keys is unknown, or a value is invalid.
    """
    variable_names = {name.upper() for name in os.environ}
    _warn_about_unknown_variables(variable_names)
    file_values = {
        setting_name: value
        for setting_name, value in _read_config_file().items()
        if _get_variable_name(setting_name) not in variable_names
    }
    try:
        return Settings(**file_values)
    except ValidationError as error:
        raise LexganError(f"bad settings: {_format_validation_error(error)}") from None


def _get_variable_name(setting_name: str) -> str:
    return VARIABLE_PREFIX + setting_name.upper()


def _warn_about_unknown_variables(variable_names: set[str]) -> None:
    """Warn instead of raising, because Kubernetes sets `LEXGAN_*` variables for a Service named `lexgan`."""
    known_names = {CONFIG_PATH_VARIABLE, *map(_get_variable_name, Settings.model_fields)}
    unknown_names = sorted(name for name in variable_names - known_names if name.startswith(VARIABLE_PREFIX))
    if unknown_names:
        _warn_once(f"these variables name no setting, and are ignored: {', '.join(unknown_names)}")


@cache
def _warn_once(message: str) -> None:
    print(f"lexgan: {message}", file=sys.stderr)


def _read_config_file() -> dict[str, Any]:
    """Return the contents of the file that `LEXGAN_CONFIG` names, or else of ./lexgan.toml if it exists.

    pydantic-settings' `TomlConfigSettingsSource` is not used: it rejects a byte-order mark and ignores a
    missing file.
    """
    configured_path = os.environ.get(CONFIG_PATH_VARIABLE)
    if not configured_path and not DEFAULT_CONFIG_PATH.exists():
        return {}
    config_path = Path(configured_path or DEFAULT_CONFIG_PATH)
    try:
        return tomllib.loads(config_path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise LexganError(f"can't read the settings in {config_path}: {error}") from None


def _format_validation_error(error: ValidationError) -> str:
    """Return `SETTING: MESSAGE` for each invalid setting. The values are omitted, as they may be secret."""
    descriptions = []
    for details in error.errors():
        message = details["msg"].replace("Value error, ", "")
        descriptions.append(f"{details['loc'][0]}: {message}" if details["loc"] else message)
    return "; ".join(descriptions)
