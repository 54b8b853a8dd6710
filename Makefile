.PHONY: help test lint generate demo bench chaos
.NOTPARALLEL:

SAMPLE = config/samples/hello.yaml

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: lint ## Lint, then run every test, with a real cluster, database, bucket and model
	hack/test

lint: ## Check formatting, and run clippy, shellcheck, ruff, mypy and helm lint
	hack/lint

generate: ## Rewrite the CRDs, the reference, the editor schema and config/default
	cargo run -- generate
	hack/generate-config

demo: ## Start a cluster, install Weir and run SAMPLE in it
	hack/demo $(SAMPLE)

bench: ## Time a release build, through the command line and in a cluster
	hack/bench

chaos: ## Run 2,000 Runs while pods, the API server and PostgreSQL are killed
	hack/chaos
