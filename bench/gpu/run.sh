#!/usr/bin/env bash
usage() {
	cat >&2 <<'END'
Usage: run.sh OUTDIR [PART]

Checks and times Quell on this machine's GPU. Each part ends within 8 minutes,
adds to OUTDIR/summary.md, and keeps its whole output in OUTDIR/PART.log.

  default   every op against the reference; training, resuming and accuracy;
            a quick comparison with PyTorch
  profile   the time of each layer, and the tuning table (OUTDIR/tuning.json)
  tables    the kernel methods: each op's check and time, and whole fits beside the CPU's
  ranks     NCCL on one card; with mpirun and several cards, training across them
  eager     beside eager PyTorch, in every precision, preset and batch size
  compiled-PRESET-PRECISION
            beside torch.compile, at batch 8 and 64; PRESET is paper or small,
            PRECISION is bf16, tf32 or fp32. Append -b8 or -b64 for one of them.

QUELL_DEVICE picks the card (default cuda), and QUELL_PYTHON a Python with
PyTorch (default python3). Set QUELL_CACHE_DIR to keep tuning between parts.
NCCL is QUELL_NCCL if that is set, else that Python's, else the system's.
END
	exit 2
}

# A failed step must not end the script, so there is no -e.
set -uo pipefail

(($# == 1 || $# == 2)) || usage
out=$1 part=${2:-default}
[[ $part =~ ^(default|profile|tables|ranks|eager|compiled-(paper|small)-(bf16|tf32|fp32)(-b8|-b64)?)$ ]] || usage

readonly part_seconds=460 skipped=77 out_of_time=124
here=$(cd "$(dirname "$0")" && pwd)
device=${QUELL_DEVICE:-cuda} python=${QUELL_PYTHON:-python3}
mkdir -p "$out" && work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
export QUELL_CACHE_DIR=${QUELL_CACHE_DIR:-$work/cache} PYTHONUNBUFFERED=1
summary=$out/summary.md log=$out/$part.log failures=0

# step TITLE SECONDS COMMAND... runs a command, which starts its programs through
# `limited`, and reports the outcome with the end of its standard output.
step() {
	local title=$1 start=$SECONDS outcome
	deadline=$((start + $2 < part_seconds ? start + $2 : part_seconds))
	shift 2
	echo "== $title" | tee -a "$log"
	("$@") 2>&1 >"$work/stdout" | tee -a "$log" >"$work/stderr"
	case $? in
	0) outcome=ok ;;
	"$skipped") outcome=skipped ;;
	"$out_of_time") outcome="FAILED, out of time" ;;
	*) outcome=FAILED ;;
	esac
	cat "$work/stdout" >>"$log"
	[[ $outcome == FAILED* ]] && failures=$((failures + 1))
	{
		printf '\n### %s: %s (%d s)\n\n```\n' "$title" "$outcome" $((SECONDS - start))
		tail -n 400 "$work/stdout"
		[[ $outcome == ok ]] || tail -n 12 "$work/stderr"
		echo '```'
	} | tee -a "$summary"
}

limited() {
	((SECONDS < deadline)) || return $out_of_time
	timeout --kill-after 5 $((deadline - SECONDS)) "$@" </dev/null
}

quell() { limited "$here/quell" "$@"; }

# in_precision PRECISION ARGUMENTS... skips the step on a card that lacks the precision.
in_precision() {
	quell "${@:2}" --device "$device" --precision "$1" 2>"$work/refusal"
	local status=$?
	cat "$work/refusal" >&2
	((status != 0)) && grep -q "does not support bf16" "$work/refusal" && return $skipped
	return $status
}

check_ops() { quell check --device "$device" --large | tee -a "$log" | tail -n 30; }

train_and_resume() {
	local whole=$work/whole-$1 paused=$work/paused-$1
	in_precision "$1" train "$work/morse" --out "$whole" --seed 1 || return
	in_precision "$1" train "$work/morse" --out "$paused" --seed 1 --max-steps 37 >&2 || return
	if cmp -s "$whole/model.safetensors" "$paused/model.safetensors"; then
		echo "The run did not pause."
		return 1
	fi
	quell resume "$paused" >&2 || return
	cmp "$whole/model.safetensors" "$paused/model.safetensors" && echo "The resumed run's model is identical."
}

evaluate() {
	if [[ ! -e $work/whole-$1/model.safetensors ]]; then
		echo "No model was trained."
		return $skipped
	fi
	quell eval "$work/whole-$1" "$work/morse" --device "$device" --json \
		--noise gaussian:0.3 --noise uniform:0.5 --noise saltpepper:0.2 >"$work/scores" || return
	grep -oE '"(noise|accuracy)": *[^,}]+' "$work/scores" | tr -d '" ' | awk -F: '
		/^noise/ { noise = substr($0, 7) }
		/^accuracy/ { results++; low += $2 < 0.99; print noise, "accuracy", $2 ($2 < 0.99 ? " is under 0.99" : "") }
		END { exit results != 4 || low > 0 }'
}

compare() {
	if ! limited "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then
		((SECONDS < deadline)) || return $out_of_time
		echo "$python has no PyTorch; set QUELL_PYTHON."
		return $skipped
	fi
	limited "$python" "$here/compare.py" --quell "$here/quell" --device "$device" "$@"
}

try_nccl() {
	quell ranks --device "$device" | tee "$work/trial" || return
	grep -q 'through NCCL' "$work/trial" || return $skipped
}

# on_cards COUNT ARGUMENTS... runs quell on that many of this machine's cards, a rank on each.
on_cards() {
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 limited mpirun -np "$1" "$here/quell" "${@:2}"
}

train_across_cards() {
	local cards
	cards=$(quell devices --json | grep -c '"cuda:')
	if ((cards < 2)) || ! command -v mpirun >/dev/null; then
		echo "It needs mpirun and two cards."
		return $skipped
	fi
	on_cards "$cards" ranks --device cuda && quell generate morse "$work/morse" >&2 || return
	local training=(train "$work/morse" --device cuda --seed 1 --batch $((8 * cards)) --epochs 8)
	on_cards "$cards" "${training[@]}" --out "$work/whole" || return
	on_cards "$cards" "${training[@]}" --out "$work/paused" --max-steps 37 >&2 && on_cards "$cards" resume "$work/paused" >&2 || return
	cmp "$work/whole/model.safetensors" "$work/paused/model.safetensors" && echo "The resumed run's model is identical." || return
	for count in 1 "$cards"; do
		on_cards "$count" bench --device cuda --preset paper --batch $((8 * count)) --steps 50 || return
	done
}

time_ops() {
	for op in Pairwise KernelProduct Nearest SparseProduct Gather; do
		quell check --device "$device" --precision fp32 --large --time --match "$op/" || return
	done
}

# table ROWS FEATURES SEED prints points, a smooth target, and its sign as a label.
table() {
	awk -v rows="$1" -v features="$2" -v seed="$3" 'BEGIN {
		srand(seed)
		for (c = 1; c <= features; c++) printf "x%d,", c
		print "y,label"
		for (r = 0; r < rows; r++) {
			for (c = 1; c <= features; c++) printf "%.5f,", x[c] = 2 * rand() - 1
			y = sin(3 * x[1]) + x[2] * x[3] + rand() / 5
			print y "," (y > 0 ? "high" : "low")
		}
	}'
}

# fit_beside_cpu METHOD TARGET ROWS FEATURES SCORE FLAGS... fits on the card and on the CPU, whose scores must agree.
fit_beside_cpu() {
	local columns=1-$4,$(($4 + 1)) TIMEFORMAT='%R s' on
	[[ $2 == label ]] && columns=1-$4,$(($4 + 2))
	table "$3" "$4" 1 | cut -d, -f"$columns" >"$work/train.csv"
	table 2000 "$4" 2 | cut -d, -f"$columns" >"$work/test.csv"
	[[ $1 == semisup ]] && sed -i -E '102,$s/[a-z]+$//' "$work/train.csv"
	for on in "$device" cpu; do
		printf '%s: ' "$on"
		{ time quell fit "$1" "$work/train.csv" --target "$2" --out "$work/$1-$4-$on" --device "$on" "${@:6}" >>"$log" 2>&1; } 2>&1 || return
		quell eval "$work/$1-$4-$on" "$work/test.csv" --device "$on" --json | grep -m1 -oE "\"$5\": *[-0-9.e]+" >"$work/score-$on" || return
	done
	awk -F: '{ print; score[NR] = $2 } END { exit !((score[1] - score[2]) ^ 2 < 0.01 ^ 2) }' "$work/score-$device" "$work/score-cpu"
}

save_tuning() { cat "$QUELL_CACHE_DIR"/tuning/*.json >"$out/tuning.json" && echo "See tuning.json."; }

printf '\n## %s, %s\n' "$part" "$(date -u +%FT%TZ)" >>"$summary"
step "Devices" 30 quell devices
if [[ -z ${QUELL_NCCL:-} && $part =~ ^(default|ranks)$ ]]; then
	wheel=$("$python" -c 'import nvidia.nccl as n; print(list(n.__path__)[0])' 2>/dev/null) &&
		[[ -e $wheel/lib/libnccl.so.2 ]] && export QUELL_NCCL=$wheel/lib/libnccl.so.2
fi
case $part in
default)
	step "NCCL on one card" 30 try_nccl
	step "Every op against the reference" 220 check_ops
	step "Generate the Morse set" 30 quell generate morse "$work/morse"
	for precision in fp32 bf16; do
		step "Train, pause and resume in $precision" 90 train_and_resume $precision
		step "Accuracy of the $precision model" 30 evaluate $precision
	done
	rows=('eager-*32-b8')
	[[ -e $work/whole-bf16 ]] && rows+=('eager-*-bf16-b8')
	step "Beside eager PyTorch" 120 compare --rounds 1 "${rows[@]}"
	;;
profile)
	for preset in paper small; do
		for precision in bf16 fp32; do
			step "Profile of $preset in $precision" 110 in_precision $precision bench --profile --preset $preset --batch 8
		done
	done
	step "Tuning table" 10 save_tuning
	;;
tables)
	step "Ops of the kernel methods" 120 time_ops
	step "SVR, 8 features" 90 fit_beside_cpu svr y 50000 8 r2 --c 1 --gamma 0.1
	step "SVM, 100 features" 90 fit_beside_cpu svm label 20000 100 accuracy --c 1 --gamma 0.01
	step "Few labels" 90 fit_beside_cpu semisup label 3000 4 accuracy
	;;
ranks)
	step "NCCL on one card" 60 try_nccl
	step "Training across the cards" 380 train_across_cards
	;;
eager) step "Beside eager PyTorch" $part_seconds compare 'eager-*' ;;
compiled-*) step "Beside torch.compile" $part_seconds compare --rounds 1 "$part*" ;;
esac
printf '\nSteps of %s that failed: %d\n' "$part" $failures | tee -a "$summary"
((failures == 0))
