#!/bin/sh
# The gateway is not started, as most want only the client; nor restarted, as that
# would end its users' sessions.
set -e

if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers ssm-gatewayd.conf
fi
# systemd may be absent or not running, as in a container.
systemctl daemon-reload 2>/dev/null || true
