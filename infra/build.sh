#!/usr/bin/env bash
# Builds images as REGISTRY/rovebench-NAME:VERSION, and prints their names.
# Usage: [REGISTRY=localhost] [BUILDER=docker] infra/build.sh [NAME...] [FLAG OF THE BUILDER...]
set -euo pipefail
cd "$(dirname "$0")/.."

names=()
while [[ $# -gt 0 && $1 != -* ]]; do
    names+=("$1")
    shift
done
[[ ${#names[@]} -gt 0 ]] || names=(phylogeny evaluation leaderboard mlflow ray-cpu ray)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

for name in "${names[@]}"; do
    case $name in
    phylogeny | evaluation | leaderboard) folder=services ;;
    mlflow) folder=infra/mlflow ;;
    *) folder=infra/ray ;;
    esac
    image=${REGISTRY:-localhost}/rovebench-$name:$version
    "${BUILDER:-docker}" build --file "$folder/Dockerfile" --target "$name" --tag "$image" "$@" . >&2
    echo "$image"
done
