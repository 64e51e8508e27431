# Vendored OpenSSL takes minutes to build, so development uses the system's where there is one.
FEATURES := $(shell pkg-config --exists openssl 2>/dev/null && echo --no-default-features)
CARGO_FLAGS := --locked --workspace $(FEATURES)

# build.rs looks again for the reference data when this changes.
export FLEETWRIGHT_REFERENCE := $(wildcard ../shared/reference)
export AWS_EC2_METADATA_DISABLED := true

.PHONY: test test-karpenter test-long lint lint-scripts demo bench soak tools karpenter release-check

# Most tests wait on API servers rather than compute, so more threads than cores pay.
test: tools
	cargo test $(CARGO_FLAGS) -- --test-threads=4 --skip real_karpenter::

# The scenarios on the real controller, which mostly wait on its timers.
test-karpenter: karpenter
	cargo test $(CARGO_FLAGS) --test e2e real_karpenter:: -- --test-threads=6

# The seeded tests again, with many more cases.
test-long: tools
	FLEETWRIGHT_LONG=1 cargo test $(CARGO_FLAGS) seeded -- --test-threads=4 --show-output

lint: lint-scripts
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings

lint-scripts:
	tests/lab/install-program.sh shellcheck
	tests/lab/install-program.sh actionlint
	tests/lab/install-program.sh tsc
	tests/lab/install-program.sh biome
	target/lab/bin/tsc --allowJs --checkJs --noEmit --strict --target es2023 --module es2022 --moduleDetection force src/web/assets/dashboard.js
	target/lab/bin/biome lint --error-on-warnings --skip=style/noDescendingSpecificity src/web/assets src/report/page/base.css
	target/lab/bin/shellcheck .ci/run deploy/*.sh tests/*.sh tests/lab/*.sh
	target/lab/bin/actionlint -shellcheck target/lab/bin/shellcheck .github/workflows/*.yaml fleet-examples/ci/github-*.yaml

# Simulated clusters to add. The demo falls back on these too, so it does not need `tools`.
SIMULATED := 0
# Or `real`, for the real controller, with workloads.
KARPENTER := stand-in
demo: $(if $(filter real,$(KARPENTER)),karpenter)
	cargo build $(CARGO_FLAGS) --bins
	exec target/debug/demo --fleetwright target/debug/fleetwright --simulated $(SIMULATED) --karpenter $(KARPENTER)

# All rows, or some of: offline placement real simulated waves agents.
PARTS :=
bench: tools
	cargo build $(CARGO_FLAGS) --release --bins
	target/release/bench $(PARTS)

soak:
	cargo build $(CARGO_FLAGS) --release --bins
	target/release/bench soak

tools:
	tests/lab/install-tools.sh

karpenter: tools
	tests/lab/install-karpenter.sh

release-check: tools
	tests/release-check.sh $(CARGO_FLAGS)
