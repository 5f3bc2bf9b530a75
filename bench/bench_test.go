// Package bench tests the benchmark scripts beside it, against fake commands.
package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeQuell appends its arguments to $CALLS, and fails where they match $FAIL.
const fakeQuell = `#!/usr/bin/env bash
echo "quell $* isa=${QUELL_ISA:-}" >>"$CALLS"
[[ $* == ${FAIL:-never} ]] && { echo "${WHY:-broken}" >&2; exit 1; }
case $1 in
bench)
	mkdir -p "$QUELL_CACHE_DIR/tuning" && echo '{"tile": 64}' >"$QUELL_CACHE_DIR/tuning/card.json"
	printf '{\n  "seconds_per_step": 0.002,\n  "peak_bytes": 10485760\n}\n' ;;
train) mkdir "$4"; [[ $* == *--max-steps* ]] && echo early >"$4/model.safetensors" || echo final >"$4/model.safetensors" ;;
resume) echo "${RESUMED:-final}" >"$2/model.safetensors" ;;
eval) for noise in clean gaussian:0.3 uniform:0.5 saltpepper:0.2; do printf '{"noise":"%s","accuracy":%s},' $noise "${ACCURACY:-1}"; done ;;
esac
`

// fakeYardstick takes 4, 10 and 6 ms in its first three calls.
const fakeYardstick = `import json, os, sys
def main():
    with open(os.environ["CALLS"], "a+") as calls:
        calls.seek(0)
        seconds = [0.004, 0.010, 0.006][calls.read().count("peer") % 3]
        print("peer", *sys.argv[1:], "isa=" + os.environ.get("ONEDNN_MAX_CPU_ISA", ""), file=calls)
    assert os.environ.get("PEER_FAIL", "never") not in " ".join(sys.argv)
    print("chatter")
    print(json.dumps({"seconds_per_step": seconds, "peak_bytes": 20 << 20}))
if __name__ == "__main__":
    main()
`

const fakeTorch = `import os
from unittest.mock import Mock
compiler = cuda = Mock()
with open(os.environ["CALLS"], "a") as calls:
    print("import torch", file=calls)
`

// bundle is a folder with the real scripts and the fakes.
type bundle struct {
	*testing.T
	dir string
}

func newBundle(t *testing.T) bundle {
	for _, tool := range []string{"bash", "python3", "timeout"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the scripts need %s", tool)
		}
	}
	files := map[string]string{"quell": fakeQuell, "nanet_torch.py": fakeYardstick, "torch.py": fakeTorch}
	for _, path := range []string{"compare.py", "torch_server.py", "gpu/run.sh"} {
		files[filepath.Base(path)] = bundle{t, "."}.read(path)
	}
	b := bundle{t, t.TempDir()}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func (b bundle) read(name string) string {
	content, err := os.ReadFile(filepath.Join(b.dir, name))
	if err != nil {
		b.Fatal(err)
	}
	return string(content)
}

// run runs a shell command in the bundle, and returns what it printed.
func (b bundle) run(command string, wantStatus int) string {
	b.Helper()
	cmd := exec.Command("bash", "-c", command)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), "CALLS=calls", "QUELL_CACHE_DIR=cache", "QUELL_PYTHON=", "QUELL_DEVICE=", "QUELL_ISA=", "ONEDNN_MAX_CPU_ISA=")
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantStatus {
		b.Fatalf("%s: %v, want exit status %d\n%s", command, err, wantStatus, output)
	}
	return string(output)
}

// expect checks that text holds the parts, in order.
func (b bundle) expect(text string, parts ...string) {
	b.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			b.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

func TestCompareAlternates(t *testing.T) {
	b := newBundle(t)
	b.expect(b.run("python3 compare.py --quell ./quell avx2-small", 0), "| avx2-small |", "| 2.00 | 6.00 | 3.00x | 2.00-5.00 |")
	const flags = "--preset small --batch 8 --steps 50 --precision fp32 --device cpu"
	quell, peer := "quell bench --json "+flags+" isa=avx2\n", "peer "+flags+" isa=AVX2\n"
	b.expect(b.read("calls"), quell+peer+peer+quell+quell+peer)
	b.expect(b.run("python3 compare.py smal", 2), "no row matches smal")
}

func TestCompareOutlivesFailuresOnEitherSide(t *testing.T) {
	b := newBundle(t)
	table := b.run("FAIL='*64*bf16*' PEER_FAIL='30 --precision tf32' python3 compare.py --quell ./quell --device cuda 'eager-paper-*'", 1)
	b.expect(table, "bf16-b8 |", "| 10 | 20 | 0.50x |", "bf16-b64 |", "Quell failed", "tf32-b8 |", "PyTorch failed", "fp32-b64 |", "3.00x")
	if calls := b.read("calls"); strings.Count(calls, "import torch") != 2 {
		t.Errorf("PyTorch should start once, and once more after its failure:\n%s", calls)
	}
}

func TestBundleParts(t *testing.T) {
	b := newBundle(t)
	b.run("./run.sh out && ./run.sh out profile && ./run.sh out eager && ./run.sh out compiled-paper-bf16", 0)
	b.expect(b.read("out/summary.md"),
		"reference: ok", "resume in fp32: ok", "saltpepper:0.2 accuracy 1", "resume in bf16: ok", "eager-small-fp32-b8",
		"Profile of small in fp32: ok", "eager-small-tf32-b64", "compiled-paper-bf16-b8", "compiled-paper-bf16-b64")
	b.expect(b.read("calls"), "check --device cuda --large", "--max-steps", "resume", "--profile", "--compile")
	b.expect(b.read("out/tuning.json"), "tile")
	b.expect(b.run("ls out | wc -l", 0), "6")
	b.expect(b.run("./run.sh out everything", 2), "Usage")
}

func TestBundleReportsEachFault(t *testing.T) {
	for _, test := range []struct {
		variables string
		status    int
		want      []string
	}{
		{"FAIL='check*'", 1, []string{"reference: FAILED", "broken", "resume in fp32: ok", "failed: 1"}},
		{"RESUMED=other", 1, []string{"resume in fp32: FAILED", "differ", "fp32 model: ok"}},
		{"ACCURACY=0.98", 1, []string{"fp32 model: FAILED", "under 0.99"}},
		{"FAIL='train*bf16'", 1, []string{"resume in bf16: FAILED", "bf16 model: skipped"}},
		{"FAIL='train*bf16' WHY='does not support bf16'", 0, []string{"resume in bf16: skipped", "PyTorch: skipped"}},
	} {
		b := newBundle(t)
		b.run(test.variables+" QUELL_PYTHON=false ./run.sh out", test.status)
		b.expect(b.read("out/summary.md"), test.want...)
	}
}

func TestBundleKeepsToItsTime(t *testing.T) {
	b := newBundle(t)
	b.run(`sed 's/part_seconds=460/part_seconds=1/' run.sh >short.sh && printf '#!/bin/sh\nsleep 60\n' >quell && bash short.sh out profile`, 1)
	b.expect(b.read("out/summary.md"), "Devices: FAILED, out of time", "small in fp32: FAILED, out of time")
}
