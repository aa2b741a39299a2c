// A subscription's settings, on their way to the core and back. A new one touches only this file.

import * as check from "./check.js";
import * as json from "./json.js";
import type { CallOptions, HeaderPatterns, Position } from "./options.js";
import { encodeRate, type Rate, type RateInfo } from "./rate.js";

/** What is left out stays as it is, and `null` clears a limit. */
export interface SubscribeOptions extends CallOptions {
  /** Where a new subscription begins: `"earliest"` by default. An existing one never moves. */
  start?: Position | undefined;
  /** Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription. */
  maxAttempts?: number | undefined;
  /** Whether one message per key is out at a time, in publish order. Fixed at creation. */
  ordered?: boolean | undefined;
  /** Takes only the messages whose headers match. Fixed at creation. */
  where?: HeaderPatterns | null | undefined;
  /** Whether tenants take turns, in proportion to their weights. Fixed at creation. */
  fair?: boolean | undefined;
  /** The most live leases, over all workers. */
  maxLeased?: number | null | undefined;
  /** How often leases may begin, over all workers. */
  rate?: Rate | null | undefined;
  /** Like `maxLeased`, for each tenant that has no cap of its own. */
  tenantMaxLeased?: number | null | undefined;
  /** Like `rate`, for each tenant that has no rate of its own. */
  tenantRate?: Rate | null | undefined;
}

/** A subscription and its settings. */
export interface SubscriptionInfo {
  name: string;
  maxAttempts: number;
  ordered: boolean;
  paused: boolean;
  /** Empty if it takes every message. */
  where: Record<string, string[]>;
  fair: boolean;
  maxLeased: number | null;
  rate: RateInfo | null;
  tenantMaxLeased: number | null;
  tenantRate: RateInfo | null;
}

/** @internal A name that ends in `Ms` takes `check.seconds`, and is listed in milliseconds too. */
export const SUBSCRIBE_OPTIONS = new json.OptionTable<SubscribeOptions>(
  {
    start: json.position,
    maxAttempts: check.number,
    ordered: check.boolean,
    where: json.patterns,
    fair: check.boolean,
    maxLeased: check.number,
    rate: encodeRate,
    tenantMaxLeased: check.number,
    tenantRate: encodeRate,
  },
  ["maxLeased", "rate", "tenantMaxLeased", "tenantRate"],
);
