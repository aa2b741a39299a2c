#!/bin/sh
# Cargo calls this in place of rustc for the workspace's crates. It compiles and lints in one pass.
exec clippy-driver "$@" --deny warnings
