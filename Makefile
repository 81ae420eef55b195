# Every target installs what it needs and says so. docs/development.md has the details.

PYTHON_TOOLS = scripts/python-tools
NODE_TOOLS = scripts/node-tools
# From tests/js, where those tools run.
SCRIPTS = . ../../node/console

.PHONY: build dist run test lint format bench soak sim fuzz check-deploy test-containers test-partition build-tools lint-tools
.NOTPARALLEL:

# Leaves target/release/tercet.
build: build-tools
	cargo build --release --locked --package tercet

# Leaves an archive of the binary, the manual and deploy/ in target/dist.
dist: build
	scripts/dist

# Starts a three-node cluster in .tercet/. ARGS go to `tercet dev`.
run: build
	exec target/release/tercet dev $(ARGS)

# Everything that CI checks.
test: lint
	@scripts/require chromium
	cargo test --workspace --locked --no-fail-fast

lint: lint-tools
	cargo fmt --all --check
	shellcheck --external-sources .ci/run scripts/*
	$(PYTHON_TOOLS) ruff format --check tests/python
	$(PYTHON_TOOLS) ruff check tests/python
	scripts/check-python-types
	$(NODE_TOOLS) biome ci --colors=off --error-on-warnings $(SCRIPTS)
	$(NODE_TOOLS) tsc --project ../../node/console
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	RUSTDOCFLAGS='--deny warnings' cargo doc --workspace --no-deps --document-private-items --locked

format: lint-tools
	cargo fmt --all
	$(PYTHON_TOOLS) ruff format tests/python
	$(NODE_TOOLS) biome check --write $(SCRIPTS)

# ARGS go to the benchmark harness.
bench: build
	cargo run --release --locked --package tercet-bench -- $(ARGS)

# Harms a cluster for MINUTES, and checks its promises. SEED repeats the faults of an earlier run.
MINUTES = 30
soak: build-tools
	cargo build --release --locked --package tercet --package tercet-soak
	exec target/release/tercet-soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED)) $(ARGS)

# Simulates every script, then SEEDS with faults at random.
SEEDS = 0..2000
sim: build-tools
	cargo build --release --locked --package tercet-sim
	target/release/tercet-sim --scenario scripted --seeds 0..5
	target/release/tercet-sim --seeds $(SEEDS)

# Fuzzes the PARSERS, or all in tests/fuzz/samples, for FUZZ_SECONDS each.
FUZZ_SECONDS = 300
fuzz: build-tools
	scripts/fuzz $(FUZZ_SECONDS) $(PARSERS)

# Try deploy/ and docs/operations.md. The two tests need root.
check-deploy test-containers test-partition: build
	scripts/$@

build-tools:
	@scripts/require cargo c++ libclang
	@scripts/prebuild-rocksdb

lint-tools: build-tools
	@scripts/require rustfmt clippy shellcheck
