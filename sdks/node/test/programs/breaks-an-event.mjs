// Makes one event of a batch fail, and prints how each call of that batch ended.

import { connect } from "ackline";
import { native } from "../../lib/native.js";

const client = await connect("memory://");
await client.subscribe("t", "s");
const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);

const breakers = {
  /** This setter makes the native library fail as it fills the array that describes an error. */
  conversion() {
    Object.defineProperty(Array.prototype, 0, {
      set(value) {
        if (value === "not_found") throw new Error("no room");
        const plain = { value, writable: true, enumerable: true, configurable: true };
        Object.defineProperty(this, 0, plain);
      },
    });
  },

  /** Test set-ups often make warnings throw. The core warns of a branch that was lost. */
  console() {
    console.warn = () => {
      throw new Error("no warnings allowed");
    };
    process.on("uncaughtException", (error) => console.log(error.message));
    new native.Branch(0).abandon();
  },
};

const calls = [client.stats("t", "s")];
pause();
breakers[process.argv[2]]();
calls.push(client.stats("t", "missing"));
// With the event loop held, the events gather into one batch, in this order.
pause();
calls.push(client.stats("t", "s"));
pause();
const ends = await Promise.allSettled(calls);
console.log(ends.map(({ reason }) => reason?.code ?? "ok").join(" "));
