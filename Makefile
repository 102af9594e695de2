# Each target makes its own environment in .venv, so one command works on a fresh machine.
VENV ?= .venv
SYSTEM_PYTHON ?= python$(shell cat .python-version)
# Debian 12's, which the package and older boards run.
export OLDEST_PYTHON ?= /usr/bin/python3.11
export PYTHON := $(abspath $(VENV))/bin/python
PIP := $(PYTHON) -m pip install --quiet
SOURCES := pyproject.toml setup.py $(wildcard native/*.c native/*.h native/*.py)

.PHONY: demo test tools lint test-board test-accelerators test-gpu test-oldest test-arm test-vm vm-image
.PHONY: bench bench-users bench-guards spoilt head-turns faults fuzz pam wheel deb clean

demo: $(VENV)/base
	$(PYTHON) -m glancekey demo

test: lint tools
	@.ci/test

# Where they cannot be had, the tests that need them are skipped and named.
tools: $(VENV)/dev
	-.ci/tools
	-.ci/guard-tools

lint: $(VENV)/dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

test-board: $(VENV)/dev
	.ci/board

test-accelerators: $(VENV)/dev
	.ci/accelerators

test-gpu: $(VENV)/dev
	$(PYTHON) -m pytest -m slow -rPs tests/test_gpu.py

test-oldest: $(VENV)/dev tools
	.ci/oldest $(TESTS)

test-arm: $(VENV)/dev tools
	.ci/arm

test-vm: $(VENV)/base
	.ci/tools machine
	$(MAKE) --jobs=2 deb vm-image
	$(PIP) pytest
	PATH="$(CURDIR)/build/machine-tools/bin:$$PATH" $(PYTHON) -m pytest -m slow -v --durations=0 tests/vm

vm-image:
	.ci/vm-image

deb: | $(PYTHON)
	.ci/deb

bench: $(VENV)/dev
	$(PYTHON) bench/peers.py

bench-users: $(VENV)/base
	$(PYTHON) bench/many_users.py

bench-guards: tools
	PYTHONPATH=tests $(PYTHON) bench/guard_speed.py login load room
	PYTHONPATH=tests $(PYTHON) bench/faults.py guarded

spoilt: $(VENV)/dev
	PYTHONPATH=tests $(PYTHON) bench/spoilt_images.py

head-turns: $(VENV)/dev
	PYTHONPATH=tests $(PYTHON) bench/head_turns.py

faults: $(VENV)/dev
	PYTHONPATH=tests $(PYTHON) bench/faults.py kills calls disks records files

fuzz: $(VENV)/dev
	PYTHONPATH=tests $(PYTHON) bench/fuzzers.py

pam:
	$(MAKE) -C native/pam

wheel: $(VENV)/dev
	$(PYTHON) -m build --outdir dist

clean:
	rm -rf $(VENV) build dist sdk/*.egg-info sdk/glancekey/_native.*.so

$(PYTHON):
	$(SYSTEM_PYTHON) -m venv $(VENV)

$(VENV)/base: $(SOURCES) | $(PYTHON)
	$(PIP) --editable .
	touch $@

# torch brings gigabytes of CUDA libraries, which uv unpacks much faster than pip.
$(VENV)/dev: $(SOURCES) | $(PYTHON)
	$(PIP) uv
	$(PYTHON) -m uv pip install --quiet --system-certs --python $(PYTHON) \
		--editable ".[dev,guard-server,train,openvino,litert,webgpu,qnn,ethos-u]"
	touch $@ $(VENV)/base
