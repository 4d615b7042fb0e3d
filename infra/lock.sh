#!/usr/bin/env bash
# Locks the images' dependencies. Keeps today's versions unless given uv's flags, such as --upgrade.
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
    uv pip compile --quiet --no-header --no-annotate --python-version 3.11 \
        --python-platform x86_64-manylinux_2_36 "$@"
}
all=infra/ray/requirements-cuda.txt

# faiss-gpu and faiss-cpu both own the module faiss, so an image gets only one.
echo faiss-gpu | lock pyproject.toml - --no-emit-package faiss-cpu -o "$all" "$@"

# The others take the same versions, so that a score does not depend on where it is computed.
lock pyproject.toml --constraints "$all" -o infra/ray/requirements-cpu.txt "$@"
sed -i.bak -E '/^(nvidia-|cuda-|triton=)/d' infra/ray/requirements-cpu.txt
rm infra/ray/requirements-cpu.txt.bak
for folder in services infra/mlflow; do
    lock "$folder/requirements.in" --constraints infra/ray/requirements-cpu.txt \
        -o "$folder/requirements.txt" "$@"
done
