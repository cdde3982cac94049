# One setting for every build, so that they share a cache. Only the race detector needs cgo.
export CGO_ENABLED := 0

# golangci-lint keys its cache by a package's content but stores findings by absolute path. Shared between checkouts,
# it replays the findings of another one, and cannot apply exclusions to them once that checkout is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# Prints a tool's path, and installs it into the user's cache first if need be.
TOOL := go run ./test/tools/toolpath

FUZZTIME ?= 10m

.PHONY: build demo unit test race lint bench soak fuzz image package release

build: ## bin/bundleguard
	go build -o bin/bundleguard ./cmd/bundleguard

demo: ## two storms on a real etcd and API server, without and with the guard
	@echo "Compiling the demo. The first time, this and installing etcd and the API server take several minutes."
	go run ./test/demo

unit: ## the tests that need no cluster and no tool
	go test ./dedupe/... ./webhook/... ./internal/...

test: ## unit and end-to-end tests, never from the cache, which cannot see the binary that they run
	go test -count 1 -timeout 30m ./...

race: ## the tests, and the guard that they run, under the race detector
	CGO_ENABLED=1 go build -race -o bin/bundleguard-race ./cmd/bundleguard
	CGO_ENABLED=1 BUNDLEGUARD_BIN=$(CURDIR)/bin/bundleguard-race GORACE=halt_on_error=1 go test -count 1 -race -p 1 -timeout 60m ./...

lint: ## type-check and lint all code, tests and opt-in suites too
	go build ./...
	go vet -tags realfleet,traces ./...
	go -C hack/image vet ./...
	lint="$$($(TOOL) golangci-lint)" && "$$lint" run && cd hack/image && "$$lint" run --config ../../.golangci.yml

bench: ## speed and memory beside the alternatives
	go run ./test/bench

soak: ## memory over twenty minutes
	go run ./test/bench soak

fuzz: ## each parser against encoding/json
	for package in ./internal/rawjson ./internal/review ./dedupe ./internal/cmd/source/tracefile ./internal/manifest ./internal/audit; do \
		go test $$package -run '^$$' -fuzz WithEncodingJSON -fuzztime $(FUZZTIME) -fuzzminimizetime 2s || exit; \
	done

image: ## an image archive in dist/, with no Docker engine
	hack/image.sh

package: ## the chart archive and a repository index in dist/
	HELM="$$($(TOOL) helm)" hack/package.sh

release: ## all of a release in dist/: the CLI for six platforms, images, the chart, a krew manifest and checksums
	HELM="$$($(TOOL) helm)" GORELEASER="$$($(TOOL) goreleaser)" hack/release.sh
