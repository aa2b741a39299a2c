"""The client's calls for single tenants."""

from __future__ import annotations

import ackline
from ackline._convert import Omitted, encode_rate, report
from ackline.aio._calls import Calls


class TenantCalls(Calls):
    async def set_tenant(
        self,
        topic: str,
        subscription: str,
        tenant: str,
        *,
        weight: int | None = None,
        max_leased: int | Omitted | None = Omitted.OMITTED,
        rate: ackline.Rate | Omitted | None = Omitted.OMITTED,
        paused: bool | None = None,
    ) -> None:
        """Changes the settings that are given, for one tenant of a subscription.

        Args:
            weight: Its share of a fair subscription, from 1, the default, to 1,000.
            max_leased: Replaces the subscription's `tenant_max_leased`. `None` goes back to that.
            rate: Replaces the subscription's `tenant_rate`. `None` goes back to that.
            paused: Whether its messages are held back. False also ends a `RetryLater`'s wait.
        """
        await self._call(
            "set_tenant",
            topic=topic,
            subscription=subscription,
            tenant=tenant,
            weight=weight,
            max_leased=max_leased,
            rate=encode_rate("rate", rate),
            paused=paused,
        )

    async def tenants(
        self, topic: str, subscription: str, limit: int | None = None
    ) -> list[ackline.TenantInfo]:
        """The tenants with the largest backlogs (100 by default), and their settings."""
        rows = await self._call("tenants", topic=topic, subscription=subscription, limit=limit)
        return [report(ackline.TenantInfo, fields) for fields in rows]
