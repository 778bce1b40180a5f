PYTHON ?= python3
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: systemd-trial demo test lint bench

# At a terminal the demo runs until Ctrl-C.
demo: .venv/with-demo
	$(BIN)/speckleqc demo $$(test -t 0 || echo --parts 20)

test: .venv/with-demo .venv/with-test
	$(BIN)/pytest

lint: .venv/with-demo .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-demo
	@$(BIN)/python tools/bench.py $(SECTIONS)

.venv/with-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# Debian and Ubuntu leave part of Python's venv module to a package of its own.
$(BIN)/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(AS_ROOT) sh -c 'apt-get update && apt-get install -y python3-venv'
	$(PYTHON) -m venv .venv

.PHONY: campaign soak plc-trial

# As root, the campaign also mounts a small disk and fills it.
campaign: .venv/with-test
	FAULTS=1000 PARTS=20000 $(BIN)/pytest -s tests/endurance/test_campaign.py

soak: .venv/with-test
	$(BIN)/pytest -s tests/endurance/soak.py

plc-trial: .venv/with-test
	PLC_PARTS=1000 $(BIN)/pytest -s tests/station/test_modbus.py

# Outside CI: needs QEMU. The script names the packages.
systemd-trial:
	$(AS_ROOT) tools/systemd_trial/run.sh

.PHONY: schemas plant-trial dashboard-trial

plant-trial: .venv/with-test
	$(BIN)/pytest -s tests/publish/plant_trial.py

dashboard-trial: .venv/with-test $(addprefix .venv/npm/node_modules/,node-red @flowfuse/node-red-dashboard)
	$(BIN)/pytest -s tests/publish/dashboard_trial.py

schemas: .venv/with-test
	$(BIN)/python -m speckleqc.publish.contract

# Other people's programs that the MQTT side is tried against, such as .venv/npm/node_modules/sparkplug-payload.
.venv/npm/node_modules/%: | $(BIN)/pip
	npm install --silent --prefix .venv/npm $*$(if $(filter node-red,$*),@4)
