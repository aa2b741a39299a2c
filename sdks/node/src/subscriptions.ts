// A subscription's settings, on their way to the core and back. A new one touches only this file.

import * as check from "./check.js";
import * as json from "./json.js";
import type { CallOptions, Position } from "./options.js";

/** What is left out stays as it is. */
export interface SubscribeOptions extends CallOptions {
  /** Where a new subscription begins: `"earliest"` by default. An existing one never moves. */
  start?: Position | undefined;
  /** Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription. */
  maxAttempts?: number | undefined;
  /** Whether one message per key is out at a time, in publish order. Fixed at creation. */
  ordered?: boolean | undefined;
}

/** A subscription and its settings. */
export interface SubscriptionInfo {
  name: string;
  maxAttempts: number;
  ordered: boolean;
  paused: boolean;
}

/** @internal A name that ends in `Ms` takes `check.seconds`, and is listed in milliseconds too. */
export const SUBSCRIBE_OPTIONS = new json.OptionTable<SubscribeOptions>({
  start: json.position,
  maxAttempts: check.number,
  ordered: check.boolean,
});
