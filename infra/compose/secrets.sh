#!/usr/bin/env bash
# Writes .env, once: the stack's secrets, and the variables that lead a shell to the stack.
set -euo pipefail
file=${1:-$(dirname "$0")/.env}
if [[ -e $file ]]; then
    echo "$file is there already, and is kept." >&2
    exit
fi

umask 077
for name in DATABASE_PASSWORD MLFLOW_SECRET_KEY MLFLOW_TRACKING_PASSWORD AWS_SECRET_ACCESS_KEY \
    ROVEBENCH_SERVICE_TOKEN ROVEBENCH_TOKEN RAY_AUTH_TOKEN; do
    secret=$(openssl rand -hex 24)
    # Compose prefers the shell's variables to this file's, so it reads names of its own.
    echo "export STACK_$name=$secret"
    [[ $name == DATABASE_PASSWORD || $name == MLFLOW_SECRET_KEY ]] || echo "export $name=$secret"
done >"$file.partial"
cat >>"$file.partial" <<'END'
export AWS_ACCESS_KEY_ID=rovebench
export AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:8333
export ROVEBENCH_STORAGE=s3://rovebench
export ROVEBENCH_LEADERBOARD_URL=http://127.0.0.1:8000
export MLFLOW_TRACKING_URI=http://127.0.0.1:5000
export MLFLOW_TRACKING_USERNAME=admin
export RAY_AUTH_MODE=token
export RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265
END
mv "$file.partial" "$file"
