# Generated from aio/_schedules.py by tools/generate_client.py. Edit that file, not this.
"""The client's calls for schedules."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import tzinfo

import ackline
from ackline import _native
from ackline._calls import Calls
from ackline._convert import by_header, fields, report, seconds
from ackline._types import Duration, Missed


class ScheduleCalls(Calls):
    def schedule(
        self,
        topic: str,
        name: str,
        payload: object,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str | tzinfo | None = None,
        missed: Missed | None = None,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        tenant: str | None = None,
        priority: int | None = None,
    ) -> None:
        """Publishes a message again and again, for as long as anyone leases on the topic.

        The same `name` updates the schedule, and one whose times are unchanged keeps its place.
        The payload and the last four options are those of `publish`.

        Args:
            cron: Five fields: minute, hour, day of month, month and day of week.
            every: An interval, instead of `cron`. The first message comes one interval from now.
            tz: The zone that `cron` is read in, such as `"Europe/Berlin"`. UTC by default.
            missed: After a gap, publishes the last due time (`"once"`, the default), none
                (`"skip"`) or every one (`"all"`).
        """
        message = fields(
            payload=_native.payload(payload).hex(),
            key=key,
            headers=by_header("headers", headers),
            tenant=tenant,
            priority=priority,
        )
        self._call(
            "schedule",
            topic=topic,
            name=name,
            message=message,
            cron=cron,
            every=seconds(every),
            tz=str(tz) if isinstance(tz, tzinfo) else tz,
            missed=missed,
        )

    def unschedule(self, topic: str, name: str) -> bool:
        """Removes a schedule, and leaves what it has published. False if there was none."""
        return bool(self._call("unschedule", topic=topic, name=name))

    def list_schedules(self, topic: str) -> list[ackline.ScheduleInfo]:
        """Every schedule of a topic, with its settings and its last and next times."""
        rows = self._call("list_schedules", topic=topic)
        return [report(ackline.ScheduleInfo, row) for row in rows]
