#!/bin/sh
# The tests start their own PostgreSQL, NATS and Temporal. This makes sure that the programs are there.
set -eu

for folder in /usr/sbin /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done

# Debian has no Temporal, so it comes from conda-forge, into the checkout.
if ! command -v temporal >/dev/null && [ ! -x .tools/temporal/bin/temporal ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The tests need Temporal's CLI, temporal, on the PATH, or micromamba to install it." >&2
        exit 1
    fi
    echo "Installing temporal"
    micromamba create --quiet --yes --prefix "$PWD/.tools/temporal" -c conda-forge temporalio-cli
fi

missing=""
command -v initdb >/dev/null && command -v postgres >/dev/null || missing="postgresql"
command -v nats-server >/dev/null || missing="$missing nats-server"
command -v git >/dev/null || missing="$missing git"
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "The tests need these on the PATH: $missing (PostgreSQL 14 or later, NATS 2.9 or later)." >&2
    exit 1
fi
as_root=""
[ "$(id -u)" -eq 0 ] || as_root="sudo"
echo "Installing $missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086  # Each word is a package.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
