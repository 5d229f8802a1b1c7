PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
PINS := requirements/constraints.txt
PROTO := proto/pupilserve/v1/pupilserve.proto
DEPLOY_TOOLS := kustomize docker-compose kubernetes-server kubernetes-client etcd grpcurl
BENCHMARKS := videos peers scenes motion faces gaze recordings interfaces gateway streams
PEERS := $(patsubst requirements/%.txt,.tools/%/installed,$(wildcard requirements/*-peers.txt))

TRITON := .tools/triton/installed
# The newest Python versions that each tool environment's wheels are built for.
PYTHON_VERSIONS_triton := 3.13 3.12
PYTHON_VERSIONS_face-peers := 3.12
PYTHON_VERSIONS_eye-peers := 3.11
PYTHON_VERSIONS_gaze-peers := 3.11

export PUPILSERVE_DATA ?= $(realpath $(firstword $(wildcard data ../shared/data)))

.PHONY: run install test browser lint proto assets triton check-deploy bench tune-peers papers robustness

run: .venv/serving
	$(BIN)/pupilserve serve $(ARGS)

install: .venv/serving

test: lint $(if $(filter --skip-triton,$(ARGS)),,$(TRITON)) $(if $(filter --skip-browser,$(ARGS)),,browser)
	$(BIN)/pytest $(ARGS)

# Only root can install it. For other users, pytest reports a missing browser.
browser:
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null || [ "$$(id -u)" != 0 ] || \
		{ apt-get update -qq && apt-get install -y -qq chromium >/dev/null; }

lint: .venv/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

proto: .venv/developing
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=service --pyi_out=service \
		--grpc_python_out=service $(PROTO)

assets: .venv/serving
	$(BIN)/python scripts/render_assets.py

triton: $(TRITON)
	.tools/triton/bin/python scripts/triton/serve.py --model-repository=$(or $(MODELS),model_repository) $(ARGS)

check-deploy: .venv/developing .tools/deploy/installed $(TRITON)
	PATH="$(CURDIR)/.tools/deploy/bin:$(CURDIR)/.tools/deploy/usr/bin:$$PATH" $(BIN)/pytest checks $(ARGS)

# These four read the data directory from PUPILSERVE_DATA, and rewrite their tables in docs/.
bench: .venv/developing $(PEERS) $(TRITON)
	$(BIN)/python -m benchmarks $(or $(ONLY),$(BENCHMARKS))

tune-peers: .venv/developing .tools/eye-peers/installed
	$(BIN)/python -m benchmarks tuning

papers: .venv/developing
	$(BIN)/python -m benchmarks $(or $(ONLY),lstms modes unets)

robustness: .venv/developing
	$(BIN)/python -m benchmarks $(or $(ONLY),fuzz soak)

# The name has the version, so that an environment of another Python is replaced.
.venv/python$(PYTHON_VERSION):
	scripts/create_venv.sh .venv $(PYTHON_VERSION)
	touch $@

.venv/serving: pyproject.toml $(PINS) .venv/python$(PYTHON_VERSION)
	$(BIN)/pip install -q -c $(PINS) -e .
	touch $@

.venv/developing: pyproject.toml $(PINS) .venv/python$(PYTHON_VERSION)
	$(BIN)/pip install -q -c $(PINS) -e '.[train,mne,lsl,dev]'
	touch $@ .venv/serving

# Debian's Prometheus, as conda-forge's has no promtool.
.tools/deploy/installed:
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge $(DEPLOY_TOOLS)
	cd $(@D) && apt-get download -q prometheus && dpkg -x prometheus*.deb .
	touch $@

.tools/%/installed: requirements/%.txt
	scripts/create_venv.sh $(@D) $(PYTHON_VERSIONS_$*)
	$(@D)/bin/pip install -q $(if $(filter triton,$*),--no-deps) -r $<
	touch $@
