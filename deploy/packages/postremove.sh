#!/bin/sh
# The gateway's user, host key, pins and audit trail stay, even after a purge: they
# cannot be made again.
set -e

# systemd may be absent or not running, as in a container.
systemctl daemon-reload 2>/dev/null || true
