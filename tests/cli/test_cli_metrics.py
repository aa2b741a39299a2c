import http.client
import re
import signal
from contextlib import closing

from cli_support import ROOT, TIMEOUT, eventually
from prometheus_client.parser import text_string_to_metric_families

NAME = 'a"b\\n {c="d"},\u202e🫖'


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {sample.name: sample for family in families for sample in family.samples}


def test_metrics_parse_and_keep_names_exact(bare):
    bare("subscribe", NAME, NAME)
    bare("publish", NAME, stdin="a\nb\nc")
    bare("publish --delay 1h", NAME, stdin="d")
    bare("consume -n 1 --reject-on 1", NAME, NAME, "--", "false")
    bare("pause", NAME, NAME)
    found = samples(bare("metrics").stdout)
    documented = re.findall(r"^\| `(ackline_\w+)`", (ROOT / "docs/cli.md").read_text(), re.M)
    assert sorted(found) == sorted(documented)
    alerted = re.findall(r"ackline_\w+", (ROOT / "docs/operations.md").read_text())
    assert alerted and set(alerted) <= set(found)
    assert found["ackline_subscription_paused"].labels == {"topic": NAME, "subscription": NAME}
    assert found.pop("ackline_subscription_oldest_age_seconds").value > 0
    assert found.pop("ackline_subscription_oldest_due_age_seconds").value > 0
    assert {name: sample.value for name, sample in found.items()} == {
        "ackline_up": 1,
        "ackline_topic_published_messages_total": 4,
        "ackline_subscription_lag_messages": 3,
        "ackline_subscription_ready_messages": 2,
        "ackline_subscription_leased_messages": 0,
        "ackline_subscription_delayed_messages": 1,
        "ackline_subscription_dead_letters": 1,
        "ackline_subscription_expired_messages_total": 0,
        "ackline_subscription_committed_offset": 1,
        "ackline_subscription_paused": 1,
        "ackline_subscription_workers": 0,
        "ackline_subscription_held_back": 0,
        "ackline_subscription_held_back_tenants": 0,
    }


def test_limits_are_labels_and_tenants_are_only_counted(cli):
    def held():
        text = cli("metrics").stdout.decode()
        assert "acme" not in text
        every = [it for family in text_string_to_metric_families(text) for it in family.samples]
        by_limit = {it.labels["limit"]: it.value for it in every if "limit" in it.labels}
        assert len(by_limit) == 8
        return {limit: value for limit, value in by_limit.items() if value}

    assert held() == {}
    for tenant in ["acme-1", "acme-2"]:
        cli(f"set-tenant t s {tenant} --pause")
        cli(f"publish t --tenant {tenant}", stdin="a")
    cli("publish t", stdin="b\nc")
    assert held() == {"tenant_paused": 2}
    cli("subscribe t s --rate 1/h")
    cli("consume t s -n 1")
    assert held() == {"tenant_paused": 2, "rate": 1}


def test_the_server_follows_a_database_that_comes_and_goes(bare):
    assert b"[default: 127.0.0.1:9725]" in bare("metrics --help").stdout
    server = bare.start("metrics --serve --listen 127.0.0.1:0")
    assert b"no Ackline data" in server.stderr.readline()
    port = int(re.search(rb"127.0.0.1:(\d+)", server.stderr.readline())[1])

    def request(method="GET", path="/metrics"):
        with closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

    def values():
        return {name: sample.value for name, sample in samples(request()[1]).items()}

    for lag in (1, 2):
        eventually(lambda: values() == {"ackline_up": 0})
        assert not (bare.folder / "ackline.db").exists()
        bare("subscribe t s")
        bare("publish t", stdin="a\n" * lag)
        assert values()["ackline_subscription_lag_messages"] == lag
        for file in bare.folder.iterdir():
            file.unlink()
    assert (request(path="/")[0], request("POST")[0]) == (404, 405)
    server.send_signal(signal.SIGTERM)
    assert server.wait(TIMEOUT) == 0
