#!/usr/bin/env bash
# Makes localhost/rovebench-base from Debian's packages, where no image registry can be reached.
# It trusts the certificates that this machine trusts. Run it as root.
set -euo pipefail

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=ca-certificates,python3-venv bookworm "$root"
rm "$root"/var/cache/apt/archives/*.deb
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"

container=$(buildah from scratch)
buildah add --quiet "$container" "$root" /
buildah config --env PIP_CERT=/etc/host-certificates.crt --env LANG=C.UTF-8 \
    --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm "$container" localhost/rovebench-base
