# The root Makefile has built the SDKs and their drivers, and started the servers.

PROFILE ?= debug
VENV := $(abspath ../../.venv)

.PHONY: test

# Scenarios mostly wait, so there are many workers however few the cores.
test:
	MAKEFLAGS= ACKLINE_PROFILE=$(PROFILE) $(VENV)/bin/pytest --numprocesses 8 --dist loadgroup $(if $(ONLY),-k '$(ONLY)')
