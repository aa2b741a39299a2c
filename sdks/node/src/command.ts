#!/usr/bin/env node
// The `ackline` command.

import { loadLibrary } from "./library.js";

const library = loadLibrary<{ runCommand(words: string[]): number }>();
process.exitCode = library.runCommand(process.argv.slice(2));
