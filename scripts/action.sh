#!/usr/bin/env bash
# The one step of action.yml, which describes the INPUT_ variables. It keeps to bash 3.2, which macOS has.
set -euo pipefail

tag_pattern='^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$'
line_break=$'\037'

# The runner obeys some lines of a step's output. It is told not to, except for those that `tell` prints, since
# ssm-proxy's messages can quote an input or a file.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
tell() { printf '::%s::\n::%s::%s\n::stop-commands::%s\n' "$resume" "$1" "${2//%/%25}" "$resume"; }

fail() {
	tell error "$*"
	exit 1
}

check_inputs() {
	local name
	for name in MODE VERSION RELEASES_URL PROFILE REGION SSH_CONFIG FILE VARIABLES; do
		name=INPUT_$name
		[[ ${!name} != *[[:cntrl:]]* ]] || fail "The input $(input_of "$name") has a line break or control character."
	done
	case $INPUT_MODE in
	install) refuse INPUT_PROFILE INPUT_REGION INPUT_SSH_CONFIG INPUT_FILE INPUT_TUNNELS ;;
	setup) refuse INPUT_FILE INPUT_TUNNELS ;;
	up) refuse INPUT_SSH_CONFIG ;;
	*) fail "The input mode must be setup, up or install." ;;
	esac
	[[ $INPUT_VARIABLES =~ ^(true|false)$ ]] || fail "The input variables must be true or false."
	[[ -z $INPUT_VERSION || $INPUT_VERSION == source || $INPUT_VERSION =~ $tag_pattern ]] ||
		fail "The input version must be source, or a tag such as v1.2.0."
	[[ -z $INPUT_RELEASES_URL || $INPUT_RELEASES_URL == https://* ]] ||
		fail "The input releases-url must start with https://."

	# A name that starts with a dash would be a flag, and `--` would start a command.
	local name_pattern='^[A-Za-z][A-Za-z0-9_-]*$'
	set -f
	for name in $INPUT_TUNNELS; do
		[[ $name =~ $name_pattern ]] || fail "The input tunnels must hold only names, with spaces between them."
		tunnels+=("$name")
	done
	set +f
}

input_of() { echo "${1#INPUT_}" | tr 'A-Z_' 'a-z-'; }

refuse() {
	local name
	for name; do
		[[ -z ${!name} ]] || fail "The input $(input_of "$name") does not go with mode $INPUT_MODE."
	done
}

find_platform() {
	case $(uname -s) in
	Linux) os=linux ;;
	Darwin) os=darwin ;;
	*) fail "This action runs only on Linux and macOS." ;;
	esac
	case $(uname -m) in
	x86_64) arch=amd64 ;;
	aarch64 | arm64) arch=arm64 ;;
	*) fail "This action runs only on x64 and ARM64." ;;
	esac
}

# download URL FILE prints the HTTP status, which is 000 for a transfer that failed.
download() {
	local status
	status=$(curl -q --silent --show-error --location --globoff --proto =https --proto-redir =https --retry 3 \
		--connect-timeout 30 --max-time 600 --output "$2" --write-out '%{http_code}' --url "$1") || status=000
	echo "$status"
}

sha256() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi; }

install_program() {
	local tag=${INPUT_VERSION:-$ACTION_REF} releases=$INPUT_RELEASES_URL status
	if [[ ! $tag =~ $tag_pattern ]]; then
		build
		return
	fi
	if [[ -z $releases && -n $ACTION_REPOSITORY ]]; then
		releases=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download
	elif [[ -z $releases ]]; then
		releases=https://$(sed -n 's/^module //p' "$GITHUB_ACTION_PATH/go.mod")/releases/download
	fi
	status=$(download "${releases%/}/$tag/checksums.txt" "$work/checksums.txt")
	if [[ $status == 404 && -z $INPUT_VERSION ]]; then
		tell notice "$tag has no release, so ssm-proxy is built from the action's checkout."
		build
	elif [[ $status == 200 ]]; then
		unpack "${releases%/}/$tag" "ssm-proxy_${tag#v}_${os}_$arch"
	else
		fail "Cannot download checksums.txt of $tag (HTTP status $status)."
	fi
}

# unpack URL NAME opens the archive only once it matches its checksum.
unpack() {
	local archive=$2.tar.gz want got status
	want=$(awk -v name="$archive" '$2 == name { print $1 }' "$work/checksums.txt")
	[[ -n $want ]] || fail "checksums.txt does not list $archive."
	status=$(download "$1/$archive" "$work/$archive")
	[[ $status == 200 ]] || fail "Cannot download $archive (HTTP status $status)."
	got=$(sha256 <"$work/$archive")
	[[ ${got%% *} == "$want" ]] || fail "$archive does not match checksums.txt, so it was not installed."
	tar -xzf "$work/$archive" -C "$work" "$2/bin/ssm-proxy" || fail "Cannot unpack ssm-proxy from $archive."
	mv "$work/$2/bin/ssm-proxy" "$program"
}

# build overrides the job's Go settings, which are meant for the job's own code.
build() {
	command -v go >/dev/null ||
		fail "Building ssm-proxy needs Go. Run actions/setup-go first, or set the input version to a release's tag."
	GOOS=$os GOARCH=$arch CGO_ENABLED=0 GOWORK=off GOFLAGS='-trimpath -buildvcs=false' \
		go build -C "$GITHUB_ACTION_PATH" -ldflags '-s -w' -o "$program" ./cmd/ssm-proxy ||
		fail "Cannot build ssm-proxy."
}

# proxy COMMAND ARGUMENT... runs ssm-proxy with the flags that the inputs give.
proxy() {
	"$program" "$1" ${INPUT_PROFILE:+"--profile=$INPUT_PROFILE"} ${INPUT_REGION:+"--region=$INPUT_REGION"} \
		${INPUT_SSH_CONFIG:+"--ssh-config=$INPUT_SSH_CONFIG"} ${INPUT_FILE:+"--file=$INPUT_FILE"} \
		${tunnels[@]+"${tunnels[@]}"} "${@:2}"
}

# This prints the environment, with one line for each variable.
# shellcheck disable=SC2016 # Another bash expands it.
print_environment='while IFS= read -r -d "" entry; do printf "%s\n" "${entry//[$1]/$2}"; done < <(env -0)'
print_environment=("$BASH" -c "$print_environment" bash $'\r\n' "$line_break")

# export_variables hands later steps whatever ssm-proxy changes in a command's environment: all of it, or nothing.
export_variables() {
	local before after entry name changes=
	before=$'\n'$("${print_environment[@]}")$'\n'
	after=$'\n'$(proxy up -- "${print_environment[@]}")$'\n' ||
		fail "Cannot get the tunnels' variables. If two would set the same one, set the input variables to false."
	[[ $after == *$'\n'SSM_PROXY_PORT=* ]] || fail "Cannot read the tunnels' variables."

	while IFS= read -r entry; do
		name=${entry%%=*}
		[[ -n $name && $name != _ && $name != SHLVL && $before != *$'\n'"$entry"$'\n'* ]] || continue
		[[ $entry != *"$line_break"* ]] || fail "The value of $name has a line break."
		case $name in
		SSM_PROXY_PORT*) ;;
		*PASSWORD* | *_PWD | *TOKEN* | *SECRET*) tell add-mask "${entry#*=}" ;;
		esac
		changes+=$entry$'\n'
	done < <(printf %s "$after")

	# A step cannot remove a variable from the job, but it can empty one.
	while IFS= read -r entry; do
		name=${entry%%=*}
		[[ -n $name && $after != *$'\n'"$name="* ]] || continue
		case $name in
		SSM_PROXY_PORT_*) ;; # An earlier step's tunnels are still up.
		PGSERVICE) fail "PGSERVICE would override the tunnel, even if empty. Remove it from the job." ;;
		*) changes+=$name=$'\n' ;;
		esac
	done < <(printf %s "$before")

	printf %s "$changes" >>"$GITHUB_ENV"
	echo "Later steps get $(printf %s "$changes" | cut -d= -f1 | sort | paste -s -d ' ' -)."
}

finish() {
	local status=$?
	if [[ $status != 0 && -n $is_up ]]; then
		INPUT_PROFILE='' INPUT_REGION='' proxy down || true
	fi
	[[ -z $work ]] || rm -rf "$work"
	echo "::$resume::"
	exit "$status"
}

# The runner reads the two streams apart, so only one keeps its order with the commands.
exec 2>&1
tunnels=() work='' is_up=''
echo "::stop-commands::$resume"
trap finish EXIT

check_inputs
find_platform
work=$(mktemp -d "$RUNNER_TEMP/ssm-proxy-download.XXXXXX")
bin=$(mktemp -d "$RUNNER_TEMP/ssm-proxy.XXXXXX")
program=$bin/ssm-proxy
install_program
"$program" --version || fail "The installed ssm-proxy does not run."
echo "$bin" >>"$GITHUB_PATH"

case $INPUT_MODE in
setup) proxy setup || fail "ssm-proxy setup failed." ;;
up)
	proxy up --detach || fail "The tunnels could not be brought up."
	is_up=yes
	[[ $INPUT_VARIABLES == false ]] || export_variables
	echo "The tunnels are up."
	;;
esac
