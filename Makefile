PYTHON ?= python3
BIN := .venv/bin
DEBIAN := gcc g++ gcc-avr avr-libc simavr libsimavr-dev libelf-dev arduino-core-avr avrdude \
	chromium cmake cppcheck fuzzylite
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint debian clean

demo: .venv/.sim
	$(BIN)/inkloop demo -o build/demo

test: debian lint
	$(BIN)/pytest -n 2 --dist worksteal

# mypy cannot follow the package-dir mapping, so it reads the same tree through links.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/typed/inkloop && mkdir -p build/typed/inkloop
	@ln -s $(addprefix ../../../,$(wildcard inkloop/*) trainer codegen firmware hil) build/typed/inkloop
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p inkloop

debian:
	@test "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(DEBIAN) 2>&1 | sort -u)" = installed || \
	{ $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(DEBIAN); }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

clean:
	rm -rf .venv build
