PYTHON ?= python3
STUDY ?= .
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test ui gpu-check

run: .venv/installed
	cd $(STUDY) && thriftseg run aggregate > /dev/null
	@cat $(STUDY)/results/table.txt

test: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_NUM_THREADS=1 .venv/bin/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile

# It installs nothing, so that it runs wherever torch does.
gpu-check:
	PYTHONPATH=src$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m benchmarks.gpu $(if $(VOC),--voc "$(VOC)") $(if $(WEIGHTS),--weights "$(WEIGHTS)")

ui: .venv/installed
	.venv/bin/thriftseg ui

# Two OpenCV builds get installed over each other, and the one that needs libGL must not win.
.venv/installed: requirements.txt pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r requirements.txt
	.venv/bin/pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

.venv/installed-dev: .venv/installed
	.venv/bin/pip install --quiet -e '.[dev]'
	touch $@
