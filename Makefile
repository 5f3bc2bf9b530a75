# `build`, `test` and `generate` need only Go. `.ci/install` fetches the tools of the other targets.

export CGO_ENABLED ?= 0

PYTHON_FILES = $(shell git ls-files --cached --others --exclude-standard '*.py')
BUNDLE = dist/gpu

.PHONY: build test lint generate kernels dist gpu-bundle bench

build:
	go build -trimpath -o build/quell ./cmd/quell

# Tests that need another program skip without it. `.ci/install peers` makes a Python for QUELL_PYTHON.
test:
	@test -n "$$QUELL_PYTHON" || echo "QUELL_PYTHON is not set: skipping the tests that compare with PyTorch, LIBSVM and other peers."
	@command -v chromium >/dev/null || echo "chromium is not installed: skipping the test of reports in a browser."
	@{ mpirun.openmpi --version || mpirun --version; } 2>&1 | grep -q open-mpi || echo "Open MPI is not installed: skipping the tests of ranks under it."
	@command -v mpiexec.mpich >/dev/null || command -v mpiexec.hydra >/dev/null || echo "MPICH is not installed: skipping the tests of ranks under it."
	@command -v g++ >/dev/null || echo "g++ is not installed: skipping the tests that run CUDA kernels without a GPU."
	go test ./...

lint:
	tools=$$(.ci/install lint) && \
	$$tools/bin/golangci-lint run && \
	$$tools/bin/ruff check $(PYTHON_FILES) && \
	$$tools/bin/mypy --disallow-untyped-defs --ignore-missing-imports --explicit-package-bases $(PYTHON_FILES)

# The CPU kernels' assembly.
generate:
	go generate ./...

# The embedded GPU code.
kernels:
	cuda=$$(.ci/install cuda) && PATH=$$cuda/bin:$$PATH kernels/cuda/src/build.sh

# Archives for Linux, macOS and Windows, on amd64 and arm64.
dist:
	.ci/dist

# Everything that a GPU machine without Go needs to check and time Quell; see bench/gpu/run.sh.
gpu-bundle:
	rm -rf $(BUNDLE)
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags=-s -o $(BUNDLE)/quell ./cmd/quell
	cp bench/gpu/run.sh bench/*.py $(BUNDLE)

# NANet beside PyTorch on the CPU. To choose rows: make bench ARGS="'small*' --rounds 5"
bench: ARGS = 'paper*' 'small*' 'infer-*' 'avx2-*' 'odd-*'
bench: build
	python=$${QUELL_PYTHON:-$$(.ci/install torch)/bin/python} && "$$python" bench/compare.py --quell build/quell $(ARGS)
