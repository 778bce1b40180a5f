PYTHON ?= python3
STATION_PYTHON ?= python3.10
STATION := .venv/station
BIN := .venv/bin
# The tests wait for about half of their time, so each core can serve two of them.
WORKERS ?= $(shell cores=$$(nproc); echo $$((cores < 4 ? 2 * cores : 8)))
IN_PARALLEL = --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
# These are slow, and the other tests run the same code on the station's Python and packages.
NOT_ON_STATION ?= deploy docs endurance tools cameras/test_capture.py cameras/test_doctor.py \
	inspection/test_following.py inspection/test_verdicts.py inspection/test_window.py \
	review/test_detection.py review/test_gauge.py stylus/test_check_specimen.py \
	cameras/test_recovery.py publish/test_resend.py publish/test_whole_daemon.py rules/test_carrying.py \
	service/test_any_sequence.py service/test_backup.py service/test_daemon.py service/test_rules.py \
	triggers/test_modbus.py web/test_browser.py web/test_figures_agree.py web/test_setup_browser.py
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# The workers fill the cores, so the idle threads of BLAS and OpenCV would only spin.
test test-station: export OPENBLAS_NUM_THREADS = 1
test test-station: export OPENCV_FOR_THREADS_NUM = 1
# Freed images stay with their process, because new pages from the kernel are slow in a virtual machine.
test test-station: export MALLOC_MMAP_THRESHOLD_ = 33554432
test test-station: export MALLOC_TRIM_THRESHOLD_ = 268435456
test test-station: export MALLOC_TOP_PAD_ = 16777216

.PHONY: demo test test-station lint bench schemas campaign soak plc-trial plant-trial dashboard-trial systemd-trial video-trial

# At a terminal the demo runs until Ctrl-C.
demo: .venv/with-demo
	$(BIN)/speckleqc demo $$(test -t 0 || echo --parts 20)

test: .venv/with-demo .venv/with-test
	$(BIN)/pytest $(IN_PARALLEL) $(if $(SKIPS),--expected-skips '$(SKIPS)')

# What a FLIR station runs: Python 3.10, with the installer's numpy and whatever pip then picks.
test-station: $(STATION)/installed
	$(STATION)/bin/pytest $(IN_PARALLEL) $(if $(SKIPS),--expected-skips '$(SKIPS)|train extra') \
		$(addprefix --ignore=tests/,$(NOT_ON_STATION)) -o cache_dir=$(STATION)/pytest-cache

lint: .venv/with-demo .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-test
	@$(BIN)/python tools/bench.py $(SECTIONS)

# As root, the campaign also mounts a small disk and fills it.
campaign: .venv/with-test
	FAULTS=1000 PARTS=20000 $(BIN)/pytest -s tests/endurance/test_campaign.py

soak: .venv/with-test
	$(BIN)/pytest -s tests/endurance/soak.py

plc-trial: .venv/with-test
	PLC_PARTS=1000 $(BIN)/pytest -s tests/triggers/test_modbus.py

# These two are outside CI and need QEMU. Their scripts name the packages.
systemd-trial:
	$(AS_ROOT) tools/systemd_trial/run.sh

video-trial: .venv/with-test
	tools/video_trial/run.sh

plant-trial: .venv/with-test
	$(BIN)/pytest -s tests/publish/plant_trial.py

dashboard-trial: .venv/with-test $(addprefix .venv/npm/node_modules/,node-red @flowfuse/node-red-dashboard)
	$(BIN)/pytest -s tests/publish/dashboard_trial.py

schemas: .venv/with-test
	$(BIN)/python -m speckleqc.publish.contract

.venv/with-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(STATION)/installed: setup.cfg deploy/install.sh | $(BIN)/pip
	$(STATION_PYTHON) -m venv --clear $(STATION)
	minor=$$($(STATION)/bin/python -c 'import sys; print(sys.version_info.minor)') && \
	numpy=$$(bash -c "source deploy/install.sh; numpy_for_minor $$minor") && \
	$(STATION)/bin/pip install --quiet --use-pep517 "$$numpy" --editable '.[demo,systemd,test]'
	touch $@

# Debian and Ubuntu leave part of Python's venv module to a package of its own.
$(BIN)/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(AS_ROOT) sh -c 'apt-get update && apt-get install -y python3-venv'
	$(PYTHON) -m venv .venv

# Other people's programs, which the MQTT side is tried against.
.venv/npm/node_modules/%: | $(BIN)/pip
	npm install --silent --prefix .venv/npm $*$(if $(filter node-red,$*),@4)
