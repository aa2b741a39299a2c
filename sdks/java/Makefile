# The root Makefile builds the native library first. Maven is slow to start, so each result is a
# file that is made only when out of date.

PROFILE ?= debug
DIST_PROFILE ?= release
MVN ?= mvn

ROOT := ../..
MAVEN := $(MVN) --batch-mode --quiet
JAVA := java -XX:TieredStopAtLevel=1
JAVAC := javac -J-XX:TieredStopAtLevel=1 --release 17 -encoding UTF-8 -Xlint:all -Werror

PLATFORM := $(shell uname -sm | tr 'A-Z ' 'a-z-' | sed s/arm64/aarch64/)
LIBRARY := libackline_java.$(if $(findstring darwin,$(PLATFORM)),dylib,so)
VERSION := $(shell sed -n 's|^  <version>\(.*\)</version>|\1|p' pom.xml)
PACKAGE := $(abspath $(ROOT))/dist/ackline-$(VERSION).jar

FORMATTER := target/tools/google-java-format.jar
DRIVER := $(wildcard $(ROOT)/sdks/parity/drivers/java/*.java)
EVERY_FILE := $(shell find $(ROOT) \( -name target -o -name node_modules -o -name '.??*' \) -prune \
	-o -name '*.java' -print)
# The rest are programs of one file each, such as the examples. Some use Kafka's client.
PROGRAMS := $(filter-out $(ROOT)/sdks/java/src/main/% $(ROOT)/sdks/java/src/test/% $(DRIVER),$(EVERY_FILE))

.PHONY: build lint format test dist check-dist always
.DELETE_ON_ERROR:

build: target/parity/ParityDriver.class

# Compared and not dated, so that a change of PROFILE is noticed.
target/native/$(PLATFORM)/$(LIBRARY): always
	@mkdir -p $(@D)
	@cmp -s $(ROOT)/target/$(PROFILE)/$(LIBRARY) $@ || cp $(ROOT)/target/$(PROFILE)/$(LIBRARY) $@

target/ackline.jar: pom.xml $(shell find src/main) target/native/$(PLATFORM)/$(LIBRARY)
	$(MAVEN) dependency:copy@tools package -Dmaven.test.skip
	@touch $@

target/parity/ParityDriver.class: $(DRIVER) target/ackline.jar
	rm -rf $(@D)
	mkdir -p $(@D)/lib
	cp target/tools/gson.jar $(@D)/lib/
	$(JAVAC) -Xlint:-classfile -cp target/ackline.jar:$(@D)/lib/gson.jar -d $(@D) $(DRIVER)

# Maven applies the same javac flags to the SDK and its tests.
lint: build
	@$(JAVA) -jar $(FORMATTER) --dry-run --set-exit-if-changed $(EVERY_FILE) \
		|| { echo "Run 'make -C sdks/java format' to format the files above." >&2; exit 1; }
	python3 $(ROOT)/scripts/servers.py install-kafka
	set -e; for program in $(PROGRAMS); do $(JAVAC) -cp target/ackline.jar:$$(echo $(ROOT)/.servers/kafka/kafka-clients-*.jar) -d target/lint $$program; done

format: build
	@$(JAVA) -jar $(FORMATTER) --replace $(EVERY_FILE)

test: build
	$(MVN) --batch-mode --no-transfer-progress test $(if $(ONLY),-Dtest='$(ONLY)')

dist:
	rm -rf target/release
	mkdir -p target/release/native/$(PLATFORM) $(dir $(PACKAGE))
	cp $(ROOT)/target/$(DIST_PROFILE)/$(LIBRARY) target/release/native/$(PLATFORM)/
	$(MAVEN) package -Dmaven.test.skip -Dackline.output=$(CURDIR)/target/release
	cp target/release/ackline.jar $(PACKAGE)

check-dist:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	cp $(PACKAGE) src/dist-check/DistCheck.java "$$folder"; cd "$$folder"; \
	$(JAVA) -cp $(notdir $(PACKAGE)) DistCheck.java; \
	$(JAVA) --module-path $(notdir $(PACKAGE)) --add-modules io.ackline DistCheck.java
