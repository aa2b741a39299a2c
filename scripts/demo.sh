#!/bin/sh
# Builds the three SDKs with SQLite alone, and runs the demo on them.
#
# The libraries and a copy of each SDK go in target/demo, so what `make build` made, with every back
# end, stays as it is.
set -eu
cd "$(dirname "$0")/.."
scripts/check-toolchains.sh sqlite

built=$PWD/target/demo/debug
tree=$PWD/target/demo/tree
platform=$(uname -sm | tr 'A-Z ' 'a-z-' | sed s/arm64/aarch64/)
case $platform in darwin-*) suffix=dylib ;; *) suffix=so ;; esac

echo "Building the core and the SDKs. The first time, this takes a minute or two."
make --silent -C sdks/node tools &
node_tools=$!
MAKEFLAGS='' CARGO_INCREMENTAL=0 cargo build --quiet --locked --target-dir target/demo \
    --no-default-features --package ackline-python --package ackline-node --package ackline-java
wait $node_tools

rm -rf "$tree"
mkdir -p "$tree/examples" "$tree/python" "$tree/sdks/java/target"
cp -R examples/demo "$tree/examples"

cp -R sdks/python/src/ackline "$tree/python"
cp "$built/libackline_python.$suffix" "$tree/python/ackline/_native.abi3.so"

package=$tree/node_modules/ackline
mkdir -p "$package/native"
cp -R sdks/node/package.json sdks/node/lib "$package"
cp "$built/libackline_node.$suffix" \
    "$package/native/$(node -p 'process.platform + "-" + process.arch').node"

classes=$tree/classes
mkdir -p "$classes/io/ackline/native/$platform"
cp "$built/libackline_java.$suffix" "$classes/io/ackline/native/$platform"
javac --release 17 -encoding UTF-8 -d "$classes" sdks/java/src/main/java/io/ackline/*.java
jar --create --no-compress --file "$tree/sdks/java/target/ackline.jar" -C "$classes" .

PYTHONPATH=$tree/python exec python3 "$tree/examples/demo/demo.py"
