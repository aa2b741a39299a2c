# Every target does its own set-up, given the Rust, Python, Node.js and Java toolchains.

CARGO ?= cargo
PROFILE ?= debug
SDKS := python node java

# No AWS client in a test or benchmark may look for real credentials.
export AWS_EC2_METADATA_DISABLED := true
export AWS_ACCESS_KEY_ID := dummy
export AWS_SECRET_ACCESS_KEY := dummy

VENV := .venv/bin
SERVERS := python3 scripts/servers.py
CARGO_FLAGS = --workspace --locked $(if $(filter release,$(PROFILE)),--release --features ackline/vendored-openssl) $(CARGO_TARGETS)
OUTPUT_SYNC := $(if $(filter output-sync,$(.FEATURES)),--output-sync=recurse)
PYTHON_FOLDERS := scripts sdks/parity examples bench tests

# The steps share one target folder, one virtual environment and one set of servers.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif
.PHONY: help toolchains native build lint test suites sdk-suites parity-suite header demo dist check-dist bench chaos servers servers-stop

each_sdk = set -e; for sdk in $(SDKS); do $(MAKE) -C sdks/$$sdk $(1) PROFILE=$(PROFILE); done

help:
	@echo "make demo          Python publishes orders; Node and Java workers compete for them"
	@echo "make test          formatters, linters, type checkers and every test"
	@echo "make build         the core and the three SDKs (PROFILE=debug or release)"
	@echo "make lint          formatters, linters and type checkers only"
	@echo "make dist          the packages for Python, Node, Java, C and Rust in dist/"
	@echo "make check-dist    follow docs/install.md outside the checkout (ONLY='wheel npm' picks ways)"
	@echo "make header        write the C header again from bindings-c"
	@echo "make bench         measure beside the peers (ONLY='sqlite publish' picks rows)"
	@echo "make chaos         the long run under faults (ONLY=redis, SEED=7, SCALE=0.1)"
	@echo "make servers       start the test servers on loopback; see .servers/urls"
	@echo "make servers-stop  stop them and delete their data"

toolchains:
	@scripts/check-toolchains.sh

native: toolchains
	$(CARGO) build $(CARGO_FLAGS)

build: native node_modules/ackline
	$(call each_sdk,build)

# Lets the examples and benchmarks import "ackline", as an application would.
node_modules/ackline:
	mkdir -p node_modules
	ln -sfn ../sdks/node $@

lint: build
	$(MAKE) -C sdks/parity build
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --locked --all-targets -- -D warnings
	$(call each_sdk,lint)
	$(VENV)/ruff format --check $(PYTHON_FOLDERS)
	$(VENV)/ruff check $(PYTHON_FOLDERS)
	$(VENV)/mypy --strict scripts sdks/parity/runner examples
	scripts/actionlint.sh

# Building the tests with the libraries gives both one feature set, so nothing compiles twice.
test: CARGO_TARGETS = --all-targets
test: lint
	$(SERVERS) run $(MAKE) suites

# The tests alone, for a tree that is built and whose servers are running.
suites:
	$(CARGO) test $(CARGO_FLAGS)
	$(MAKE) --jobs=2 $(OUTPUT_SYNC) SIDE_BY_SIDE=1 sdk-suites parity-suite
	set -e; for suite in tests/*/; do ACKLINE_PROFILE=$(PROFILE) $(VENV)/pytest $$suite; done

# These two build nothing that they share, and the first mostly waits.
sdk-suites:
	$(call each_sdk,test)

parity-suite:
	$(MAKE) -C sdks/parity test PROFILE=$(PROFILE)

header: toolchains
	ACKLINE_WRITE_HEADER=1 $(CARGO) test --workspace --locked --lib the_header_is_up_to_date

demo: toolchains
	@echo "Building the core and the SDKs. The first time, this takes some minutes."
	@$(MAKE) --silent build
	@$(VENV)/python examples/demo/demo.py

dist: PROFILE = release
dist: native
	$(MAKE) -C sdks/python tools
	$(MAKE) -C sdks/node lib/index.js
	rm -rf dist
	$(VENV)/python scripts/release/package.py platform
	$(VENV)/python scripts/release/package.py shared

check-dist: dist
	python3 scripts/release/check.py $(ONLY)

bench: PROFILE = release
bench: build
	$(MAKE) -C bench build
	$(SERVERS) run bench/.venv/bin/python bench/run.py --profile $(PROFILE) $(BENCH_FLAGS) $(ONLY)

chaos: PROFILE = release
chaos: build
	PYTHONPATH=scripts $(VENV)/python tests/chaos/run.py $(SEED:%=--seed=%) $(SCALE:%=--scale=%) $(ONLY)

servers:
	@command -v python3 >/dev/null || { echo "Python is missing: there is no 'python3' on PATH." >&2; exit 1; }
	@$(SERVERS) start

servers-stop:
	@$(SERVERS) stop
