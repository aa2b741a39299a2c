"""Installs Apache Kafka and an SQS server for the tests, and configures Kafka."""

import subprocess
import sys
from pathlib import Path

PINS = Path(__file__).resolve().parent / "brokers"
# The broker lives for minutes, so a quick start matters more than its top speed.
JVM_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xshare:auto")
# No AWS client may look for real credentials, or for a real endpoint.
AWS_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
}


def install_kafka(into: Path) -> None:
    pom = PINS / "pom.xml"
    copy = ["mvn", "--quiet", "--batch-mode", "--file", str(pom), "dependency:copy-dependencies"]
    install_once(into, pom, "Apache Kafka", [[*copy, f"-DoutputDirectory={into}"]])


def install_moto(into: Path) -> None:
    pins = PINS / "requirements.txt"
    pip = [str(into / "bin/pip"), "install", "--quiet", "--no-compile", "--requirement", str(pins)]
    install_once(into, pins, "moto", [[sys.executable, "-m", "venv", str(into)], pip])


def install_once(folder: Path, pins: Path, name: str, commands: list[list[str]]) -> None:
    stamp = folder / "installed-from"
    if stamp.exists() and stamp.read_text() == pins.read_text():
        return
    print(f"Installing {name}", flush=True)
    for command in commands:
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(
                f"The tests need {name}, which could not be installed: {error}"
            ) from None
    stamp.write_text(pins.read_text())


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
