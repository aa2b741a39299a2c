# The root Makefile has built the SDKs. The peers get a virtual environment of their own.

ROOT := $(abspath ..)
JAR := $(ROOT)/sdks/java/target/ackline.jar
CLASSES := $(ROOT)/target/bench-classes

.PHONY: build

build: .venv/.installed $(CLASSES)/Rates.class

.venv/.installed: requirements.txt
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	echo $(ROOT)/sdks/python/src > "$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/ackline.pth"
	touch $@

$(CLASSES)/Rates.class: languages/Rates.java $(JAR)
	javac -cp $(JAR) -d $(CLASSES) $<
