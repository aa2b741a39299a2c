ROOT := $(abspath ../..)
PROFILE ?= debug
BIN := $(CURDIR)/node_modules/.bin
PLATFORM = $(shell node -p 'process.platform + "-" + process.arch')
LIBRARY := libackline_node.$(if $(filter Darwin,$(shell uname)),dylib,so)
TARBALL = $(ROOT)/dist/ackline-$(shell node -p 'require("./package.json").version').tgz

.PHONY: build lint format test dist check-dist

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

# Staged elsewhere, so that the checkout keeps the library that it was built with.
dist: lib/index.js
	set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	mkdir -p "$$stage/native" $(ROOT)/dist; \
	cp -R lib package.json README.md $(ROOT)/LICENSE-APACHE $(ROOT)/LICENSE-MIT "$$stage"; \
	cp $(ROOT)/target/release/$(LIBRARY) "$$stage/native/$(PLATFORM).node"; \
	cd "$$stage" && npm pack --silent --pack-destination $(ROOT)/dist

check-dist:
	set -e; project=$$(mktemp -d); trap 'rm -rf "$$project"' EXIT; \
	cp test/programs/installed.mjs "$$project"; cd "$$project"; \
	npm install --silent --offline --no-audit --no-fund --prefix . $(TARBALL); \
	node installed.mjs

lib/index.js: $(wildcard src/*) tsconfig.json node_modules/.package-lock.json
	rm -rf lib
	$(BIN)/tsc

node_modules/.package-lock.json: package-lock.json
	npm ci --silent --no-audit --no-fund
