import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test as nodeTest } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { connect } from "ackline";

/** Only a failing test ever waits this long. */
export const TIMEOUT_MS = 60_000;
/** A wait or a lease that no test outlasts. */
export const FOREVER_MS = 600_000;

// No AWS client in a test may look for real credentials.
process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_ACCESS_KEY_ID = "dummy";
process.env.AWS_SECRET_ACCESS_KEY = "dummy";

// A waiting lease would otherwise look again by itself, and hide a wake-up that never came.
process.env.ACKLINE_TEST_NO_RECHECK = "1";

const scratch = mkdtempSync(join(tmpdir(), "ackline-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function test(name, body) {
  nodeTest(name, { timeout: 2 * TIMEOUT_MS }, body);
}

export function freshName() {
  return `node_${randomBytes(8).toString("hex")}`;
}

export function freshPath() {
  return join(scratch, freshName());
}

export function serverUrls() {
  const file = new URL("../../../.servers/urls", import.meta.url);
  let listed = process.env.ACKLINE_TEST_URLS;
  if (listed === undefined) {
    assert(existsSync(file), 'run `make servers`, or set ACKLINE_TEST_URLS="" to test only SQLite');
    listed = readFileSync(file, "utf8");
  }
  return listed.split(/\s+/).filter(Boolean);
}

const isBroker = (url) => /^(kafka|sqs):/.test(url);

/** Runs `body(client, name, t, url)` on Kafka and SQS, with a new topic and subscription `name`. */
export function onEveryBroker(title, body) {
  for (const url of serverUrls().filter(isBroker)) {
    test(`${title} (${url.split(":")[0]})`, async (t) => {
      const [client, name] = [await connect(url, { logger: recorder() }), freshName()];
      t.after(() => client.deleteTopic(name).finally(() => client.close()));
      await client.createTopic(name);
      await client.subscribe(name, name);
      await body(client, name, t, url);
    });
  }
}

/** Runs `body(t, url)` on each log store, empty. */
export function onEveryBackEnd(name, body) {
  test(`${name} (sqlite)`, (t) => body(t, freshPath()));
  onEveryServer(name, body);
}

/** Like {@link onEveryBackEnd}, without SQLite. */
export function onEveryServer(name, body) {
  for (const server of serverUrls().filter((url) => !isBroker(url))) {
    const [scheme] = server.split(":");
    const parameter = scheme.startsWith("postgres") ? "schema" : "prefix";
    const url = `${server}${server.includes("?") ? "&" : "?"}${parameter}=${freshName()}`;
    test(`${name} (${scheme})`, (t) => body(t, url));
  }
}

/** A client that the test closes, with the subscription "s" of the topic "t". */
export async function subscribed(t, url = "memory://", { logger = recorder(), ...options } = {}) {
  const client = await connect(url, { logger });
  t.after(() => client.close());
  await client.subscribe("t", "s", options);
  return client;
}

/** A logger that keeps what it is told. */
export function recorder() {
  const lines = [];
  const record = (line) => lines.push(line);
  return { lines, warn: record, error: record };
}

export async function until(condition) {
  const deadline = Date.now() + TIMEOUT_MS;
  while (!(await condition())) {
    assert(Date.now() < deadline, `still false: ${condition}`);
    await sleep(5);
  }
}

/** A promise that the test resolves by calling `open`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export function blockEventLoop(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** Compares the given counts with those of the subscription "s". */
export async function assertStats(client, expected) {
  const stats = await client.stats("t", "s");
  assert.deepEqual(stats, { ...stats, ...expected });
}

/** Waits for a consumer to start and to end. */
export async function finished(starting) {
  await (await starting).join();
}

export function range(count) {
  return Array.from({ length: count }, (_, index) => index);
}

export function program(name) {
  return fileURLToPath(new URL(`programs/${name}`, import.meta.url));
}

/** Starts a Node process, which the end of the test kills if need be. */
export function start(t, ...args) {
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "pipe"] });
  t.after(() => child.kill("SIGKILL"));
  const lines = [];
  let stderr = "";
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, lines, stderr }));
  return { child, lines, ended };
}

/** Runs a Node process that must end by itself, and well. Gives its output's lines. */
export async function run(t, ...args) {
  const { lines, code, signal, stderr } = await start(t, ...args).ended;
  // Only Ackline's own warnings, such as Redis's about durability, may appear.
  const unexpected = stderr.replace(/^ackline: .*\n/gm, "");
  assert.deepEqual({ code, signal, unexpected }, { code: 0, signal: null, unexpected: "" });
  return lines;
}
