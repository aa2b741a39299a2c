ROOT := $(abspath ../..)
PROFILE ?= debug
BIN := $(CURDIR)/node_modules/.bin
PLATFORM = $(shell node -p 'process.platform + "-" + process.arch')
LIBRARY := libackline_node.$(if $(filter Darwin,$(shell uname)),dylib,so)

.PHONY: tools build lint format test

tools: lib/index.js

# The library is replaced by renaming, because a running process may have the old one mapped.
build: lib/index.js
	mkdir -p native
	cp $(ROOT)/target/$(PROFILE)/$(LIBRARY) native/incoming
	mv native/incoming native/$(PLATFORM).node

lint: lib/index.js
	cd $(ROOT) && $(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc --project test/types

format: node_modules/.package-lock.json
	cd $(ROOT) && $(BIN)/biome check --write

test:
	node --test --test-concurrency=4 --test-reporter=spec test/*.test.mjs

lib/index.js: $(wildcard src/*) tsconfig.json node_modules/.package-lock.json
	rm -rf lib
	$(BIN)/tsc
	cp src/index.mjs src/index.d.mts lib

node_modules/.package-lock.json: package-lock.json
	npm ci --silent --no-audit --no-fund
