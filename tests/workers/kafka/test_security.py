"""Tests against a broker with TLS, SASL and ACLs, and a Redis server with TLS and a password."""

import json
import shutil
import subprocess

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from pydantic import SecretStr

from benchmarks.harness.services import Services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.errors import LexganError
from lexgan_workers.kafka.clients import open_admin_client
from lexgan_workers.local.servers import create_kafka_server, create_redis_server
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port
from lexgan_workers.storage.redis_client import require_redis
from lexgan_workers.stream.preflight import run_preflight_checks

PASSWORD = "correct-horse"
FLAGGED_TEXT = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
PORT_BY_LISTENER = {listener: find_free_port() for listener in (*SECURITY_PROTOCOLS, "CONTROLLER")}
SHORT_BOOTSTRAP_TIMEOUT = {"bootstrap_timeout_ms": 3000}


@pytest.fixture(scope="module")
def certificate_path(tmp_path_factory, skip_unavailable):
    """A self-signed loopback certificate. Its `.key` file has the key, and its `.keystore` file has both."""
    if not shutil.which("openssl"):
        skip_unavailable("openssl is not on PATH")
    path = tmp_path_factory.mktemp("tls") / "certificate.pem"
    key_path = path.with_suffix(".key")
    command = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{LOOPBACK_HOST}"
    )
    subprocess.run([*command.split(), "-out", path, "-keyout", key_path], check=True, capture_output=True)
    path.with_suffix(".keystore").write_text(key_path.read_text() + path.read_text())
    return path


def build_broker_properties(certificate_path):
    """Return properties for one listener per security protocol. Clients without SASL are superusers."""
    listener_urls = {name: f"{name}://{LOOPBACK_HOST}:{port}" for name, port in PORT_BY_LISTENER.items()}
    protocol_map = [f"{protocol}:{protocol}" for protocol in SECURITY_PROTOCOLS] + ["CONTROLLER:PLAINTEXT"]
    properties = {
        "listeners": ",".join(listener_urls.values()),
        "advertised.listeners": ",".join(listener_urls[protocol] for protocol in SECURITY_PROTOCOLS),
        "listener.security.protocol.map": ",".join(protocol_map),
        "controller.quorum.voters": f"1@{LOOPBACK_HOST}:{PORT_BY_LISTENER['CONTROLLER']}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificate_path.with_suffix(".keystore"),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    java_package = "org.apache.kafka.common.security"
    for listener in ("sasl_ssl", "sasl_plaintext"):
        properties[f"listener.name.{listener}.plain.sasl.jaas.config"] = (
            f'{java_package}.plain.PlainLoginModule required user_worker="{PASSWORD}";'
        )
        for hash_bits in (256, 512):
            properties[f"listener.name.{listener}.scram-sha-{hash_bits}.sasl.jaas.config"] = (
                f"{java_package}.scram.ScramLoginModule required;"
            )
    return properties


@pytest.fixture(scope="module")
def secured_services(services, certificate_path):
    """A second broker, with credentials for the SASL user `worker`."""
    directory = certificate_path.parent
    properties = build_broker_properties(certificate_path)
    with create_kafka_server(directory, PORT_BY_LISTENER["PLAINTEXT"], properties) as kafka_server:
        secured = Services(kafka_server, services.redis, directory)
        with open_admin_client(secured.create_settings()) as admin_client:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                credential = UserScramCredentialUpsertion("worker", mechanism, PASSWORD)
                admin_client.alter_user_scram_credentials([credential])
        yield secured


def create_worker_acl(operation, resource_type, resource_name, pattern_type=ACLResourcePatternType.LITERAL):
    pattern = ResourcePattern(resource_type, resource_name, pattern_type)
    return ACL("User:worker", "*", operation, ACLPermissionType.ALLOW, pattern)


@pytest.fixture
def settings(secured_services):
    """Superuser settings for new topics, on which `worker` has exactly the ACLs in docs/running.md."""
    settings = secured_services.create_settings()
    read_topics = [
        settings.input_topic,
        settings.flagged_topic,
        settings.anomalous_topic,
        settings.deleted_topic,
        settings.feedback_topic,
        settings.claims_topic,
        settings.actions_topic,
        settings.edited_topic,
        settings.audit_topic,
        settings.spread_topic,
        settings.undelivered_topic,
    ]
    write_topics = [topic for topic in settings.topics if topic != settings.input_topic]
    acls = [
        *(create_worker_acl(ACLOperation.READ, ResourceType.TOPIC, topic) for topic in read_topics),
        *(create_worker_acl(ACLOperation.WRITE, ResourceType.TOPIC, topic) for topic in write_topics),
        create_worker_acl(ACLOperation.READ, ResourceType.GROUP, settings.group),
        create_worker_acl(ACLOperation.READ, ResourceType.GROUP, f"{settings.group}-forget"),
        create_worker_acl(
            ACLOperation.WRITE,
            ResourceType.TRANSACTIONAL_ID,
            f"{settings.group}-",
            ACLResourcePatternType.PREFIXED,
        ),
    ]
    with open_admin_client(settings) as admin_client:
        admin_client.create_acls(acls)
        wait_until(lambda: all(admin_client.describe_acls(acl)[0] for acl in acls), "the ACLs to apply")
    return settings


@pytest.fixture
def create_worker_settings(settings, certificate_path):
    def create_settings(protocol="SASL_SSL", mechanism="PLAIN", **overrides):
        connection_settings = {
            "kafka_servers": (f"{LOOPBACK_HOST}:{PORT_BY_LISTENER[protocol]}",),
            "kafka_security": protocol,
            "kafka_ca_file": certificate_path if protocol.endswith("SSL") else None,
            "kafka_sasl_mechanism": mechanism,
        }
        if protocol.startswith("SASL"):
            connection_settings |= {"kafka_username": "worker", "kafka_password": SecretStr(PASSWORD)}
        return settings.model_copy(update=connection_settings | overrides)

    return create_settings


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    ],
)
def test_post_is_moderated_over_a_secured_connection(
    create_worker_settings, topic_client, process_pending_records, protocol, mechanism
):
    topic_client.write_records([json.dumps({"id": "1", "text": FLAGGED_TEXT}).encode()])
    worker_settings = create_worker_settings(protocol, mechanism)

    process_pending_records(worker_settings, topic_client)

    assert [verdict.id for verdict in topic_client.read_verdicts()] == ["1"]
    assert len(run_preflight_checks(worker_settings).posts) == 1


def test_wrong_password_is_reported_without_its_value(create_worker_settings, run_lexgan):
    worker_settings = create_worker_settings(
        kafka_password=SecretStr("wrong-horse"), kafka_options=SHORT_BOOTSTRAP_TIMEOUT
    )

    result = run_lexgan(worker_settings, "check")

    assert result.returncode == 2
    assert "as 'worker'" in result.stderr
    assert "password" in result.stderr
    assert "horse" not in result.stdout + result.stderr


def test_untrusted_certificate_is_reported(create_worker_settings):
    with pytest.raises(LexganError, match="CERTIFICATE_VERIFY_FAILED"):
        run_preflight_checks(
            create_worker_settings(kafka_ca_file=None, kafka_options=SHORT_BOOTSTRAP_TIMEOUT)
        )


def test_error_names_the_unauthorized_topics_or_group(settings, create_worker_settings):
    swapped_topics = {"input_topic": settings.dead_topic, "dead_topic": settings.input_topic}

    with pytest.raises(LexganError, match=r"may not read .*dead'; this user may not write .*input'"):
        run_preflight_checks(create_worker_settings(**swapped_topics))
    with pytest.raises(LexganError, match="consumer group 'another'"):
        run_preflight_checks(create_worker_settings(group="another"))


def test_size_limit_that_the_user_may_not_describe_is_estimated_from_a_rejection(
    settings, create_worker_settings, process_pending_records
):
    with open_admin_client(settings) as admin_client:
        resource = ConfigResource("topic", settings.flagged_topic, {"max.message.bytes": "3000"})
        admin_client.alter_configs([resource])
        wait_until(
            lambda: admin_client.describe_configs([resource])["topic"][resource.name], "the size limit"
        )
    posts = [{"id": str(number), "text": FLAGGED_TEXT, "author": ""} for number in range(10)]
    posts[5]["author"] = "x" * 5000
    topic_client = TopicClient(settings)
    topic_client.write_records((json.dumps(post).encode() for post in posts), partition=0)

    counts = process_pending_records(create_worker_settings(copy_fields=("author",)), topic_client)

    assert sorted(verdict.id for verdict in topic_client.read_verdicts()) == list("012346789")
    assert counts["dead"] == 1


def test_redis_connection_supports_tls_and_a_password(services, certificate_path, tmp_path):
    port = find_free_port()
    server_arguments = [
        *f"--port 0 --tls-port {port} --tls-auth-clients no --requirepass {PASSWORD}".split(),
        *("--tls-cert-file", certificate_path, "--tls-key-file", certificate_path.with_suffix(".key")),
    ]

    def create_redis_settings(password):
        url = f"rediss://:{password}@{LOOPBACK_HOST}:{port}?ssl_ca_certs={certificate_path}"
        return services.create_settings(redis_url=SecretStr(url))

    with create_redis_server(tmp_path, port, server_arguments):
        require_redis(create_redis_settings(PASSWORD))
        with pytest.raises(LexganError, match=f"Redis at {LOOPBACK_HOST}:{port}.*password") as error_info:
            require_redis(create_redis_settings("wrong-horse"))

    assert "horse" not in str(error_info.value)
