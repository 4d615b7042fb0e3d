#!/bin/bash
# Makes the data folder on first start. The superuser has no password, so only the pod's own socket
# admits it; the services get a role that may do no more than create databases.
set -euo pipefail

if [ ! -d "$PGDATA" ]; then
    draft=$PGDATA.partial
    rm -rf "$draft"
    initdb --pgdata="$draft" --username=postgres --encoding=UTF8 --locale=C.UTF-8 \
        --auth-local=trust --auth-host=scram-sha-256
    echo "host all all all scram-sha-256" >>"$draft/pg_hba.conf"
    quote="'"
    postgres --single -j -D "$draft" -c exit_on_error=on -c log_min_error_statement=panic postgres \
        <<<"CREATE ROLE \"$OWNER\" LOGIN CREATEDB PASSWORD '${OWNER_PASSWORD//$quote/$quote$quote}';"
    mv "$draft" "$PGDATA"
fi
chmod 700 "$PGDATA" # mounting a volume can give its group more rights than PostgreSQL accepts
