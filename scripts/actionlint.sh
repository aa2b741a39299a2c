#!/bin/sh
# Checks the workflows. If actionlint is not on PATH, it is installed from conda-forge.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/target/actionlint
PATH=$PATH:$prefix/bin

if ! command -v actionlint >/dev/null 2>&1; then
    if ! command -v micromamba >/dev/null 2>&1; then
        echo "actionlint is missing. Put it on PATH, or install micromamba to supply it." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge actionlint
fi
exec actionlint
