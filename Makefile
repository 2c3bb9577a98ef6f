PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Tests and benchmarks on real tissue find it here, and skip without it.
ifneq ($(wildcard ../shared/data),)
export SHIR_TEST_DATA ?= $(abspath ../shared/data)
endif

ifeq ($(shell uname),Linux)
XVFB := xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24"
HEADLESS := $(if $(DISPLAY)$(WAYLAND_DISPLAY),,yes)
endif

DEMO := $(BIN)/shir demo --folder build/demo $(if $(CASES),--cases "$(CASES)")

.PHONY: demo test test-core test-viewer test-training test-second-core lint docs bench screenshots release-check install

demo: $(INSTALLED)
ifdef HEADLESS
	@scripts/system-packages.sh qt xvfb
	$(XVFB) $(DEMO) --screenshot build/demo.png
else
	@scripts/system-packages.sh qt
	$(DEMO)
endif

# The parts share the synthetic libraries that the first of them builds. The source is compiled
# first, since under PYTHONDONTWRITEBYTECODE every process that a test starts would do that again.
test: export SHIR_TEST_CACHE ?= $(abspath build/test-cache)
test: $(INSTALLED)
	@scripts/system-packages.sh qt xvfb
	rm -rf build/test-cache
	$(BIN)/python -m compileall -q src model_server
	OMP_NUM_THREADS=1 $(MAKE) --jobs=2 --keep-going test-core test-second-core

# Side by side, each on a core: the viewer's tests mostly wait. Its jobs run at low priority, and
# the other tests must not starve them.
TRAINING_TESTS := tests/model tests/training tests/evaluation tests/studies
test-core: $(INSTALLED)
	nice $(BIN)/pytest --quiet $(addprefix --ignore ,tests/viewer $(TRAINING_TESTS))

test-second-core:
	$(MAKE) --jobs=1 --keep-going lint docs test-viewer test-training

test-training: $(INSTALLED)
	$(BIN)/pytest --quiet $(TRAINING_TESTS)

test-viewer: $(INSTALLED)
	$(XVFB) $(BIN)/pytest --quiet tests/viewer

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

# Each one runs even if another misses its target.
BENCHMARKS ?= indexing_speed cluster_head runtimes startup felt_step cold_step first_answer \
	viewer_speed search_speed fused_query million_cases long_log serving_speed \
	training_scale interfaces
SHIR_BENCH_FOLDER ?= build/bench
$(SHIR_BENCH_FOLDER)/napari-wsi: | $(INSTALLED)
	$(BIN)/pip install --no-deps --target $@ napari-wsi==1.3.0 universal-pathlib pathlib-abc

# It pins other releases of dask and pandas, so it gets an environment on top of ours.
$(SHIR_BENCH_FOLDER)/lazyslide: | $(INSTALLED)
	$(BIN)/python -m venv $@
	echo $(abspath .venv)/lib/python*/site-packages > $$(echo $@/lib/python*/site-packages)/shir.pth
	$@/bin/pip install --constraint constraints.txt lazyslide==0.13.0 || (rm -r $@; false)

bench: $(INSTALLED) $(SHIR_BENCH_FOLDER)/napari-wsi $(SHIR_BENCH_FOLDER)/lazyslide
	@scripts/system-packages.sh qt xvfb
	@missed=0; for name in $(BENCHMARKS); do \
		$(XVFB) $(BIN)/python benchmarks/$$name.py || missed=1; done; exit $$missed

screenshots: $(INSTALLED)
	@scripts/system-packages.sh qt xvfb
	$(subst 1600x1000,1366x768,$(XVFB)) $(BIN)/python scripts/screenshots.py

release-check: $(INSTALLED)
	@scripts/system-packages.sh qt xvfb
	$(XVFB) $(BIN)/python scripts/check_release.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@scripts/system-packages.sh venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[all,dev]"
	touch $@
