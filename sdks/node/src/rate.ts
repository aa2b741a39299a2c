import * as check from "./check.js";

/** In any span of T ms, at most `burst + count * T / perMs` leases begin, retries included. */
export interface Rate {
  count: number;
  /** A second by default. */
  perMs?: number | undefined;
  /** How many may begin at once after a lull. 1 by default. */
  burst?: number | undefined;
}

/** A rate as reports give it, with the defaults filled in. */
export interface RateInfo extends Rate {
  perMs: number;
  burst: number;
}

/** @internal */
export function encodeRate(name: string, rate: Rate): object {
  if (typeof rate !== "object") throw check.wrongType(name, "{ count, perMs, burst }", rate);
  const { count, perMs, burst } = check.known(rate, ["count", "perMs", "burst"]);
  return {
    count: check.number(`${name}.count`, count),
    per: check.optional(check.seconds, `${name}.perMs`, perMs),
    burst: check.optional(check.number, `${name}.burst`, burst),
  };
}
