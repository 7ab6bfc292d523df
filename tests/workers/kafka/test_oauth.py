"""OAUTHBEARER against a broker that accepts unsigned JSON Web Tokens, and a local token endpoint."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lexgan.errors import LexganError
from lexgan_workers.kafka.clients import build_client_config, open_admin_client
from lexgan_workers.local.servers import create_kafka_server
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

OAUTH_SETTINGS = {"kafka_security": "SASL_PLAINTEXT", "kafka_sasl_mechanism": "OAUTHBEARER"}
LOGIN_MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


def create_token(lifetime_seconds):
    parts = [{"alg": "none"}, {"sub": "worker", "exp": int(time.time()) + lifetime_seconds}]
    return "".join(f"{urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip('=')}." for part in parts)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        is_authorized = self.headers["Authorization"] == f"Basic {b64encode(b'worker:a%3Ab').decode()}"
        self.send_response(
            200 if is_authorized and form == b"grant_type=client_credentials&scope=kafka" else 401
        )
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": create_token(600), "expires_in": "600"}).encode())


@pytest.fixture
def token_url(monkeypatch):
    monkeypatch.setenv("no_proxy", LOOPBACK_HOST)
    with HTTPServer((LOOPBACK_HOST, 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK_HOST}:{server.server_port}/token"
        server.shutdown()


@pytest.mark.usefixtures("services")
def test_the_broker_accepts_a_token_from_an_endpoint_or_a_file_and_refuses_an_expired_one(
    token_url, tmp_path
):
    plain_port = find_free_port()
    sasl_address = f"{LOOPBACK_HOST}:{find_free_port()}"
    controller_address = f"{LOOPBACK_HOST}:{find_free_port()}"
    listeners = f"PLAINTEXT://{LOOPBACK_HOST}:{plain_port},SASL_PLAINTEXT://{sasl_address}"
    properties = {
        "listeners": f"{listeners},CONTROLLER://{controller_address}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "controller.quorum.voters": f"1@{controller_address}",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": (
            f'{LOGIN_MODULE} required unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    token_path = tmp_path / "token"

    def list_topics(**overrides):
        with open_admin_client(Settings(kafka_servers=sasl_address, **OAUTH_SETTINGS, **overrides)) as client:
            return client.list_topics()

    with create_kafka_server(tmp_path, plain_port, properties):
        client_settings = {"kafka_username": "worker", "kafka_password": "a:b", "kafka_oauth_scope": "kafka"}
        assert list_topics(kafka_oauth_token_url=token_url, **client_settings) == []
        token_path.write_text(f"{create_token(600)}\n")
        assert list_topics(kafka_oauth_token_url=token_path.as_uri()) == []
        token_path.write_text(create_token(-600))
        with pytest.raises(LexganError, match="can't connect to Kafka"):
            list_topics(
                kafka_oauth_token_url=token_path.as_uri(), kafka_options={"bootstrap_timeout_ms": 2000}
            )


def test_a_refused_client_secret_is_named(token_url):
    settings = Settings(
        kafka_oauth_token_url=token_url, kafka_username="worker", kafka_password="wrong", **OAUTH_SETTINGS
    )

    with pytest.raises(LexganError, match=r"kafka_oauth_token_url .* 401"):
        build_client_config(settings)


def test_a_token_response_that_is_not_http_is_named(token_url, monkeypatch):
    def write_invalid_response(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.wfile.write(b"not HTTP\r\n")

    monkeypatch.setattr(TokenEndpoint, "do_POST", write_invalid_response)
    settings = Settings(
        kafka_oauth_token_url=token_url, kafka_username="worker", kafka_password="a:b", **OAUTH_SETTINGS
    )

    with pytest.raises(LexganError, match=r"kafka_oauth_token_url .* not HTTP"):
        build_client_config(settings)


def test_msk_iam_needs_tls_and_no_password():
    settings = Settings(kafka_security="SASL_SSL", kafka_sasl_mechanism="AWS_MSK_IAM")

    assert build_client_config(settings)["sasl_mechanism"] == "AWS_MSK_IAM"
    with pytest.raises(LexganError, match="needs kafka_security SASL_SSL"):
        build_client_config(settings.model_copy(update={"kafka_security": "SASL_PLAINTEXT"}))
