"""SASL and TLS, against a broker of this module's own."""

import subprocess

import pytest

from rubricstream.store import slices
from rubricstream_clusterer.service import Clusterer
from rubricstream_ingest.service import Ingest
from tests.support.components import Broker, Topics, free_port, started_or_skip
from tests.support.components.recorder import Recorder, jobs
from tests.support.components.runtimes import OnKafka
from tests.support.pipeline import cli, write_log

pytestmark = pytest.mark.kafka

USER, PASSWORD = "worker", "only-for-this-test"
PLAIN_LOGIN = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Settings for each way to log in. One self-signed certificate serves as CA, broker's and client's."""
    folder = tmp_path_factory.mktemp("certificates")
    certificate, key, both = folder / "certificate.pem", folder / "key.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": PLAIN_LOGIN,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    sasl = {
        "kafka": f"127.0.0.1:{ports['SASL_SSL']}",
        "kafka_ca_file": certificate,
        "kafka_username": USER,
        "kafka_password": PASSWORD,
    }
    with started_or_skip(Broker(ports, properties, scram=(USER, PASSWORD))):
        yield {
            "scram": sasl,
            "plain": sasl | {"kafka_mechanism": "PLAIN"},
            "certificate": {
                "kafka": f"127.0.0.1:{ports['SSL']}",
                "kafka_ca_file": certificate,
                "kafka_certificate_file": both,
            },
        }


def publish(settings, status=0):
    log = write_log("log.jsonl", [{"agent": "shop", "action": "look"}])
    environment = {f"RUBRICSTREAM_{name.upper()}": str(value) for name, value in settings.items()}
    return cli("publish", log, env=environment, status=status).output


@pytest.mark.parametrize("login", ["scram", "plain", "certificate"])
def test_publish_ingest_and_faust_over_tls_count_a_row(secured, postgres_url, login):
    settings = dict(secured[login])
    topics = Topics(settings.pop("kafka"))
    with OnKafka(topics, postgres_url, **settings) as worker:
        worker.start(Clusterer(worker.settings, worker.store), intake=Ingest(worker.settings))
        publish(secured[login] | {"topic_prefix": topics.prefix})
        worker.until(lambda: worker.query(slices.counts) == {("shop", "look"): 1})


def test_slow_service_over_sasl_and_tls_gets_its_job(secured, postgres_url):
    settings = dict(secured["scram"])
    with OnKafka(Topics(settings.pop("kafka")), postgres_url, "slow", **settings) as worker:
        worker.send(*jobs("a"))
        worker.start(service := Recorder(worker.store))
        worker.until(lambda: service.noted() == ["a"])


def test_publish_with_a_wrong_password_says_so_and_does_not_repeat_it(secured):
    output = publish(secured["scram"] | {"kafka_password": "a-wrong-password"}, status=1)
    assert "Authentication failed" in output
    assert "a-wrong-password" not in output


def test_publish_to_a_broker_whose_certificate_is_not_trusted_is_refused(secured):
    settings = {name: value for name, value in secured["plain"].items() if name != "kafka_ca_file"}
    assert "certificate verify failed" in publish(settings | {"kafka_tls": True}, status=1)
