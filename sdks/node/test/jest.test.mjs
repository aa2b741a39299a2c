import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { freshPath, start, test } from "./support.mjs";

const JEST = createRequire(import.meta.url).resolve("jest/bin/jest");

test("Jest finds an open handle only where a consumer was left running", async (t) => {
  const config = {
    rootDir: fileURLToPath(new URL("..", import.meta.url)),
    roots: ["<rootDir>/test/jest"],
    testRegex: "\\.cjs$",
    cacheDirectory: freshPath(),
    transform: {},
    watchman: false,
  };
  const flags = ["--config", JSON.stringify(config), "--detectOpenHandles", "--forceExit"];
  const { code, stderr } = await start(t, JEST, ...flags).ended;
  assert.equal(code, 0, stderr);
  assert.match(stderr, /Tests: +3 passed/);
  assert.match(stderr, /the following 1 open handle .*leaks\.cjs/s);
});
