#!/bin/sh
# Prints an SPDX bill of materials for some programs: Go, the modules that they record, and the npm packages that
# the gateway embeds. It needs syft on PATH, and no network.
#
#   sbom.sh NAME VERSION PROGRAM...
set -eu
root=$(dirname "$0")/..
name=$1 version=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cp "$@" "$work"

# A program has no record of what it embeds. The lock file also pins what is never fetched, so syft gets only the
# entries of the packages that have a notice.
notices=$root/internal/gateway/web/static/npm/NOTICES.txt
if [ -e "$work/ssm-gatewayd" ] && [ -e "$notices" ]; then
	{
		echo '{"lockfileVersion": 3, "packages": {'
		sed -n 's/^======== \([^ ]*\) .*/\1/p' "$notices" | sort -u | while read -r package; do
			sed -n "\\|^    \"node_modules/$package\": {|,/^    }/{s/^    }\$/    },/;p;}" \
				"$root/scripts/web/package-lock.json"
		done | sed '$s/,$//'
		echo '}}'
	} >"$work/package-lock.json"
fi

cd "$work"
SYFT_CHECK_FOR_APP_UPDATE=false syft scan dir:. --quiet --source-name "$name" --source-version "$version" \
	--override-default-catalogers go-module-binary-cataloger,javascript-lock-cataloger --output spdx-json
