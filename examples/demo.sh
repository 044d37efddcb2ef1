#!/bin/sh
# Trains on the corpus given, or on the prose in Python's own sources, and runs a few queries.
set -eu
output_directory=build/demo
mkdir -p $output_directory
export FASTW2V_MODEL=$output_directory/demo.bin

run_and_echo() {
    printf '\n$ %s\n' "$*"
    "$@"
}

if [ -z "${1:-}" ]; then
    python "$(dirname "$0")/python_prose.py" > $output_directory/prose.txt
    run_and_echo fastw2v train $output_directory/prose.txt -o $FASTW2V_MODEL \
        --tokenizer words --lowercase --epochs 20
    run_and_echo fastw2v similar -n 5 socket integer directory
    run_and_echo fastw2v analogy -n 3 read reading write
else
    run_and_echo fastw2v train "$1" -o $FASTW2V_MODEL --save-vocab $output_directory/vocab.txt
    # Three words that are frequent, but past the function words if the vocabulary allows.
    set -f
    set -- $(head -n 300 $output_directory/vocab.txt | tail -n 3 | cut -d ' ' -f 1)
    run_and_echo fastw2v similar -n 5 --literal -- "$@"
    run_and_echo fastw2v analogy -n 3 --literal -- "$@"
fi
