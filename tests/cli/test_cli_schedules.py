from datetime import datetime
from zoneinfo import ZoneInfo


def test_a_schedule_is_listed_and_deleted(bare):
    labels = "--key k --header a=b --tenant acme --priority -1"
    times = "--tz Asia/Tokyo --missed all --cron"
    [made] = bare.json(f"schedule t nightly x {labels} {times}", "30 2 * * *")
    assert bare.json("schedules t") == [made]
    assert b"30 2 * * *  Asia/Tokyo  all" in bare("schedules t").stdout
    due = datetime.fromisoformat(made.pop("next_at")).astimezone(ZoneInfo("Asia/Tokyo"))
    assert (due.hour, due.minute) == (2, 30)
    assert made == (
        {"topic": "t", "schedule": "nightly", "cron": "30 2 * * *", "every_seconds": None}
        | {"tz": "Asia/Tokyo", "missed": "all", "last_at": None}
        | {"key": "k", "headers": {"a": "b"}, "tenant": "acme", "priority": -1}
    )
    bare("unschedule t nightly", code=10)
    bare("unschedule t nightly --yes")
    bare("unschedule t nightly --yes", code=3)


def test_a_consumer_gets_a_schedules_bytes_and_due_time(cli):
    cli("schedule t tick --every 100ms --file -", stdin=b"\xff\n")
    [message] = cli.json("consume t s -n 1")
    assert message["payload_base64"] == "/wo="
    assert message["scheduled_at"] <= message["published_at"]
    result = cli("consume t s -n 1 -- sh -c", "echo $ACKLINE_SCHEDULED_AT")
    assert result.stdout.decode().strip() > message["scheduled_at"]


def test_a_bad_schedule_is_not_stored(cli):
    for flags in ["x", "--every 1h", "x --every 1h --cron y", "x --every 1h --missed some"]:
        cli(f"schedule t n {flags}", code=2)
    assert "Mars/Base" in cli("schedule t n x --tz Mars/Base --cron", "* * * * *", code=2).stderr
    cli("schedule t n --every 1h --file missing", code=7)
    assert cli.json("schedules t") == []
