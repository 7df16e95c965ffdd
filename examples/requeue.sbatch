#!/usr/bin/env bash
# Runs gatpos-bench until all its trials are done, over as many time slots as that takes:
#   sbatch examples/requeue.sbatch --all --datasets zinc --out results
#SBATCH --job-name=gatpos-bench
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300
set -u

gatpos-bench run "$@" &
run=$!
# Five minutes before the slot ends, the run stops and writes its pages.
trap 'kill -TERM "$run"; wait "$run"; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$run"
