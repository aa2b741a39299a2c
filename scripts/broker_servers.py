"""Installs and configures Apache Kafka, and ElasticMQ as a stand-in for Amazon SQS."""

import subprocess
from pathlib import Path

PINS = Path(__file__).resolve().parent / "brokers"
# A broker lives for minutes, so a quick start matters more than its top speed.
JVM_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xshare:auto")


def install_kafka(into: Path) -> None:
    install_jars(PINS / "pom.xml", into, "Apache Kafka")


def install_elasticmq(into: Path) -> None:
    install_jars(PINS / "elasticmq.xml", into, "ElasticMQ")


def install_jars(pom: Path, into: Path, name: str) -> None:
    stamp = into / "installed-from"
    if stamp.exists() and stamp.read_text() == pom.read_text():
        return
    print(f"Installing {name}", flush=True)
    copy = ["mvn", "--quiet", "--batch-mode", "--file", str(pom), "dependency:copy-dependencies"]
    try:
        subprocess.run([*copy, f"-DoutputDirectory={into}"], stdin=subprocess.DEVNULL, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"The tests need {name}, which could not be installed: {error}") from None
    stamp.write_text(pom.read_text())


def elasticmq_command(jars: Path, settings: Path) -> list[str]:
    options = [*JVM_OPTIONS, f"-Dconfig.file={settings}"]
    return ["java", *options, "-cp", f"{jars}/*", "org.elasticmq.server.Main"]


def elasticmq_settings(port: int) -> str:
    """The queues' URLs follow the request's host, so they also work through a proxy."""
    return f"""
        include classpath("application.conf")
        node-address.host = "*"
        rest-sqs {{ bind-hostname = "127.0.0.1", bind-port = {port}, sqs-limits = strict }}
        rest-stats.enabled = false
        aws.region = us-east-1
    """


def kafka_command(jars: Path, main_class: str, *arguments: str) -> list[str]:
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *JVM_OPTIONS, quiet, "-cp", f"{jars}/*", main_class, *arguments]


def kafka_properties(data: Path, port: int, controller_port: int) -> str:
    """One node that is both broker and controller."""
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller_port}",
        "log.dirs": data,
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "share.coordinator.state.topic.num.partitions": 1,
        # The rest lets tests of rebalancing and compaction take seconds.
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.min.heartbeat.interval.ms": 500,
        "group.consumer.heartbeat.interval.ms": 500,
        "log.cleaner.backoff.ms": 500,
        "log.cleaner.dedupe.buffer.size": 4 << 20,
        "log.index.size.max.bytes": 1 << 16,
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())
