# The root Makefile has built the SDKs and their drivers, and started the servers.

PROFILE ?= debug
VENV := $(abspath ../../.venv)

.PHONY: build test

build: $(VENV)/.parity-installed

$(VENV)/.parity-installed: requirements.txt
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	touch $@

# Scenarios mostly wait, so there are many workers however few the cores.
test: build
	ACKLINE_PROFILE=$(PROFILE) $(VENV)/bin/pytest --numprocesses 8 --dist loadgroup $(if $(ONLY),-k '$(ONLY)')
