// A tenant's settings on one subscription, on their way to the core and back.

import * as check from "./check.js";
import { OptionTable } from "./json.js";
import type { CallOptions } from "./options.js";
import { encodeRate, type Rate, type RateInfo } from "./rate.js";
import type { Limit } from "./reports.js";

/** What is left out stays as it is. */
export interface TenantOptions extends CallOptions {
  /** Its share of a fair subscription. 1 at first. */
  weight?: number | undefined;
  /** Its own cap. `null` goes back to the subscription's `tenantMaxLeased`. */
  maxLeased?: number | null | undefined;
  /** Its own rate. `null` goes back to the subscription's `tenantRate`. */
  rate?: Rate | null | undefined;
  /** Whether its messages are held back. */
  paused?: boolean | undefined;
}

/** A tenant's backlog, and the settings that hold for it. */
export interface TenantInfo {
  /** Empty for the messages that have no tenant. */
  name: string;
  /** Its unsettled messages. */
  lag: number;
  /** Those of them that are leased. */
  leased: number;
  /** The age of the oldest of them. */
  oldestAgeMs: number | null;
  weight: number;
  /** Its own cap, else the subscription's `tenantMaxLeased`. */
  maxLeased: number | null;
  /** Its own rate, else the subscription's `tenantRate`. */
  rate: RateInfo | null;
  paused: boolean;
  /** The limit that keeps its next message from being leased now. */
  waitsFor: Limit | null;
}

/** @internal */
export const TENANT_OPTIONS = new OptionTable<TenantOptions>(
  { weight: check.number, maxLeased: check.number, rate: encodeRate, paused: check.boolean },
  ["maxLeased", "rate"],
);
