#!/usr/bin/env bash
# Compiles each .cu file here to OUTDIR/NAME.fatbin (default ../fatbin), byte for
# byte the same on every machine. Needs nvcc 12.9, the last to support sm_61.
# Fails if a kernel spills registers or its wgmma pipeline is serialised.
#   build.sh [OUTDIR [NAME...]]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:-$here/../fatbin}"
out=$(cd "${1:-$here/../fatbin}" && pwd)
cd "$here"

compile() {
  local targets=() architectures report
  case $1 in
    hopper_*) architectures="90a" ;;
    mma) architectures="80 90a ptx" ;;
    *) architectures="61 70 75 80 90a ptx" ;;
  esac
  for architecture in $architectures; do
    case $architecture in
      ptx) targets+=(-gencode arch=compute_80,code=compute_80) ;; # later cards compile this when it is loaded
      *) targets+=(-gencode "arch=compute_$architecture,code=sm_$architecture") ;;
    esac
  done
  report=$(nvcc -ccbin g++ -std=c++17 -O3 -fatbin -Xfatbin -compress-all -Wno-deprecated-gpu-targets -Xptxas -v \
    "${targets[@]}" -o "$out/$1.fatbin" "$1.cu" 2>&1) || { echo "$report" >&2; return 1; }
  ! grep -B2 -E 'warning|serialized|[1-9][0-9]* bytes spill' <<<"$report" >&2
}
export -f compile
export out

names=("${@:2}")
[ ${#names[@]} -gt 0 ] || names=(*.cu)
printf '%s\n' "${names[@]%.cu}" | xargs -P "$(nproc)" -I{} bash -c 'compile {}'
