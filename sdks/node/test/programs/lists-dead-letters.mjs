// Prints the bytes of a subscription's dead letters, and how much listing them raised the peak.

import { readFileSync } from "node:fs";
import { connect } from "ackline";

const peak = () => 1024 * /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1];

const client = await connect(process.argv[2]);
const before = peak();
const letters = await client.deadLetters("t", "s");
const size = letters.reduce((sum, letter) => sum + letter.payload.length, 0);
console.log(JSON.stringify([size, peak() - before]));
await client.close();
