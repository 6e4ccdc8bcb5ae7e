#!/bin/sh
# Prints the licence notices of all that is linked into some programs, for the
# GOOS and GOARCH in the environment. A dependency without a licence is an error.
#
#   notices.sh PACKAGE...
set -eu
export LC_ALL=C

fail() {
	echo "notices: $*" >&2
	exit 1
}

# notices_in FOLDER lists the notices that lie directly in it.
notices_in() {
	find "$1/" -maxdepth 1 -type f ! -name '*.go' \( -iname 'licen[cs]e*' -o -iname 'copying*' \
		-o -iname 'copyright*' -o -iname 'notice*' -o -iname 'patents*' \) | sed 's|.*/||' | sort
}

goroot=$(go env GOROOT)
template='{{if .Standard}}Go|'$(go env GOVERSION)'|'$goroot'|{{.Dir}}
{{- else if not .Module.Main}}{{.Module.Path}}|{{.Module.Version}}|{{.Module.Dir}}|{{.Dir}}{{end}}'
packages=$(go list -deps -f "$template" "$@")

# Code that a module took from elsewhere has its notice beside it, so every folder
# from a package's up to its module's counts.
folders=$(echo "$packages" | while IFS='|' read -r module version root folder; do
	below=${folder#"$root"}
	while [ -n "$below" ]; do
		echo "$module|$version|$root|$below"
		below=${below%/*}
	done
	echo "$module|$version|$root|"
done | sort -u)

echo "These programs contain the following software, under the terms given with each."
echo "$folders" | while IFS='|' read -r module version root below; do
	names=$(notices_in "$root$below")
	if [ -z "$names" ]; then
		[ -n "$below" ] || fail "$module $version has no licence file in $root"
		continue
	fi
	echo "$names" | while read -r name; do
		printf '\n======== %s %s: %s\n\n' "$module" "$version" "${below#/}${below:+/}$name"
		cat "$root$below/$name"
	done
done

# The gateway embeds the web console's libraries, if they were fetched. The last line there is only a checksum.
web=$(dirname "$0")/../internal/gateway/web/static/npm/NOTICES.txt
if [ -e "$web" ] && go list "$@" | grep -q '/cmd/ssm-gatewayd$'; then
	sed '$d' "$web"
fi
