#!/bin/sh
# Puts the named tools in .tools/, from the system where it has them, otherwise
# from Debian's or conda-forge's packages, or from Go source. Packages are
# unpacked, not installed: this needs no root, changes nothing in /etc and starts
# no sshd on port 22.
#
#   install-tools.sh TOOL...              fails, naming every tool that cannot be had
#   install-tools.sh --optional TOOL...   does so only under CI; elsewhere their tests skip
#   install-tools.sh --how TOOL           says how to get a tool
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
debian=$tools/debian
PATH=$PATH:/usr/sbin:/usr/lib/openssh:/usr/libexec/openssh:/usr/libexec:/usr/lib/ssh

# source_of TOOL prints "debian PACKAGE", "python MODULE", "mitogen PACKAGE", "wine PACKAGE", "conda SPEC",
# "chromium PACKAGE", "npm FOLDER", "go PACKAGE@VERSION", or "system TOOL" for one that this script cannot supply.
source_of() {
	case $1 in
	ssh | scp | sftp | ssh-keygen | ssh-agent | ssh-add) echo debian openssh-client ;;
	sshd) echo debian openssh-server ;;
	sftp-server) echo debian openssh-sftp-server ;;
	libnss_wrapper.so) echo debian libnss-wrapper ;;
	ca-certificates) echo debian ca-certificates ;;
	git | git-receive-pack | git-upload-pack) echo debian git ;;
	tinyproxy) echo debian tinyproxy-bin ;;
	redis-server | redis-cli | redis-benchmark) echo debian redis-server ;;
	systemd-analyze) echo debian systemd ;;
	logrotate | rsync | curl | dash | packer | haproxy | zip | gotestsum) echo debian "$1" ;;
	sshd-recent | ssh-recent) echo conda openssh ;;
	sshd-oldest | ssh-oldest) echo conda openssh=8.7 ;;
	bsdtar) echo debian libarchive-tools ;;
	setfacl | getfacl) echo debian acl ;;
	dropbear | dropbearkey | dbclient | dropbearconvert) echo debian dropbear-bin ;;
	plink | puttygen) echo debian putty-tools ;;
	python-paramiko) echo python paramiko ;;
	wine | wineserver | bcryptprimitives.dll) echo wine wine64 ;;
	chromium) echo chromium chromium ;;
	aws) echo conda awscli=2 ;;
	session-manager-plugin) echo conda aws-session-manager-plugin ;;
	golangci-lint) echo conda golangci-lint=2.12 ;;
	biome) echo conda biome=2.4 ;;
	tsc) echo conda typescript=5.9+nodejs=24 ;;
	ansible | ansible-playbook | ansible-inventory | ansible-python) echo conda ansible-core ;;
	ansible-playbook-debian) echo mitogen ansible-mitogen ;;
	ansible-playbook-aws) echo conda ansible+boto3 ;;
	psql | postgres | initdb) echo conda postgresql ;;
	kubectl) echo conda kubernetes-client ;;
	pwsh) echo conda powershell ;;
	moto_server) echo conda moto=5 ;;
	node-oidc-provider) echo npm oidc-provider ;;
	terraform-provider-aws) echo conda terraform-provider-aws=6 ;;
	tofu) echo conda opentofu ;;
	nu) echo conda nushell ;;
	kustomize | asciinema | fish | zsh | actionlint | shellcheck | syft) echo conda "$1" ;;
	nfpm) echo go github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0 ;;
	govulncheck) echo go golang.org/x/vuln/cmd/govulncheck@v1.10.0 ;;
	*) echo system "$1" ;;
	esac
}

# how TOOL tells a person how to get it.
how() {
	origin=$(source_of "$1")
	package=${origin#* }
	case $1:$origin in
	go:*) advice="install Go, and put it on PATH" ;;
	packer:*) advice="put a Packer with the Amazon builder built in on PATH; Debian 12 has one, and Debian 13 none" ;;
	*:debian* | chromium:*) advice="install $package (as Debian calls it), or let apt reach Debian's packages" ;;
	*:python*) advice="needs apt, and a way to Debian's python3-$package" ;;
	*:mitogen*) advice="needs apt, and a way to Debian's $package" ;;
	*:wine*) advice="needs x86_64, apt, and a way to Debian's $package" ;;
	*:conda*) advice="put micromamba, mamba or conda on PATH, to fetch $package from conda-forge" ;;
	*:npm*) advice="put micromamba, mamba or conda on PATH, to fetch Node.js and then $package from npm" ;;
	*:go*) advice="let Go download $package" ;;
	*) advice="install it with your package manager" ;;
	esac
	echo "$1: $advice"
}

# without_conda TOOL prints the Debian package that can stand in for conda-forge's.
# Debian 12's AWS CLI cannot: it ignores AWS_ENDPOINT_URL.
without_conda() {
	case $1 in
	ansible*) echo ansible-core ;;
	asciinema) echo asciinema ;;
	*) return 1 ;;
	esac
}

fail() {
	echo "install-tools: $*" >&2
	exit 1
}

quote() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

private_apt() {
	apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" \
		-o Dir::State::Lists="$tools/apt/lists" -o Dir::Cache="$tools/apt/cache" "$@"
}

# unpack PACKAGE... unpacks them, with the dependencies that the system lacks.
unpack() {
	command -v apt-get >/dev/null || exit 1
	echo "install-tools: unpacking $1" >&2
	mkdir -p "$tools/apt/lists/partial" "$tools/apt/cache/archives/partial" "$debian"
	if [ ! -e "$updated" ]; then
		: >"$updated"
		private_apt update
	fi
	private_apt install -y --download-only --reinstall --no-install-recommends "$@" >/dev/null
	for deb in "$tools"/apt/cache/archives/*.deb; do
		dpkg-deb -x "$deb" "$debian"
		rm "$deb"
	done
}

unpacked() {
	for file in "$debian/usr/bin/$1" "$debian/usr/sbin/$1" "$debian/bin/$1" \
		"$debian/usr/lib/openssh/$1" "$debian"/usr/lib/*/"$1"; do
		if [ -e "$file" ]; then
			echo "$file"
			return
		fi
	done
	return 1
}

from_debian() {
	if [ "$1" = libnss_wrapper.so ]; then
		for file in /usr/lib/*/"$1" /usr/lib64/"$1" /usr/lib/"$1"; do
			if [ -e "$file" ]; then
				ln -sf "$file" "$tools/lib/$1"
				return
			fi
		done
		unpack "$2"
		ln -sf "$(unpacked "$1")" "$tools/lib/$1"
		return
	fi
	if [ "$1" = ca-certificates ]; then
		unpack "$2"
		ln -sf "$debian/usr/share/ca-certificates/mozilla" "$tools/lib/$1"
		return
	fi
	if file=$(command -v "$1"); then
		ln -sf "$file" "$tools/bin/$1"
		return
	fi
	# Run by root, sshd needs a user that only installing it would make. nss_wrapper makes one up.
	[ "$1" != sshd ] || have libnss_wrapper.so || from_debian libnss_wrapper.so libnss-wrapper
	wrap "$1" "$2"
}

# wrap TOOL PACKAGE writes a script that runs the tool from where it is unpacked.
wrap() {
	if [ "$1" = ansible-python ]; then
		unpacked ansible >/dev/null || unpack "$2"
		write_wrapper "$1" "$(run_python)"
		return
	fi
	unpacked "$1" >/dev/null || unpack "$2"
	file=$(unpacked "$1") || fail "$2 has no $1"
	run=exec
	if [ "$(head -c 2 "$file")" = '#!' ] && head -n 1 "$file" | grep -q python3; then
		run=$(run_python)
	fi
	# For ProxyJump, ssh pastes its own name into a shell command, where a path with a space would break.
	[ "$1" != ssh ] || run="exec -a ssh"
	run="$run $(quote "$file")"
	# These have the paths of an installed package built in.
	case $1 in
	scp | sftp) run="$run -S $(quote "$tools/bin/ssh")" ;;
	git*)
		run="GIT_EXEC_PATH=$(quote "$debian/usr/lib/git-core") $run"
		run="GIT_TEMPLATE_DIR=$(quote "$debian/usr/share/git-core/templates") $run"
		;;
	esac
	write_wrapper "$1" "$run"
}

# run_python prints the command that runs Debian's Python with the unpacked modules.
run_python() {
	python=$(unpacked python3 || echo /usr/bin/python3)
	# Debian 12's cryptography needs a module of OpenSSL's, which is looked for only where it would be installed.
	modules=$debian/usr/lib/$(uname -m)-linux-gnu/ossl-modules
	[ ! -d "$modules" ] || printf 'OPENSSL_MODULES=%s ' "$(quote "$modules")"
	echo "PYTHONPATH=$(quote "$debian/usr/lib/python3/dist-packages") exec $(quote "$python")"
}

# write_wrapper TOOL COMMAND writes a script that runs the command with the unpacked libraries.
write_wrapper() {
	arch=$(uname -m)-linux-gnu
	# systemd and PulseAudio keep their libraries in folders of their own.
	libraries=$debian/usr/lib/$arch:$debian/lib/$arch:$debian/usr/lib/$arch/systemd:$debian/usr/lib/$arch/pulseaudio
	rm -f "$tools/bin/$1"
	shell=/bin/sh
	# Every Debian has bash, and its sh has no exec -a.
	[ "$1" != ssh ] || shell=/bin/bash
	printf '#!%s\nLD_LIBRARY_PATH=%s %s "$@"\n' $shell "$(quote "$libraries")" "$2" >"$tools/bin/$1"
	chmod +x "$tools/bin/$1"
}

# from_python TOOL MODULE makes the tool a Python that has Debian's build of the module.
from_python() {
	unpack "python3-$2"
	write_wrapper "$1" "$(run_python)"
}

# from_mitogen TOOL PACKAGE makes the tool Debian's ansible-playbook, with Mitogen and the usual collections.
# Mitogen works only with the Ansible of its own time, so conda-forge's will not do.
from_mitogen() {
	unpack "$2" python3-mitogen ansible-core ansible
	strategies=$debian/usr/lib/python3/dist-packages/ansible_mitogen/plugins/strategy
	write_wrapper "$1" \
		"ANSIBLE_STRATEGY_PLUGINS=$(quote "$strategies") $(run_python) $(quote "$debian/usr/bin/ansible-playbook")"
}

# from_wine TOOL PACKAGE makes all of Wine's tools, and does what its packages do when they are installed.
from_wine() {
	[ "$(uname -m)" = x86_64 ] || fail "Wine runs the Windows build only on x86_64"
	# The preloader reserves the addresses that Windows fixes. Without it, Linux now and then puts the heap
	# there, and the program exits with 1 before it has started.
	unpack "$2" wine64-preloader libwine libz-mingw-w64 binutils-mingw-w64-x86-64
	# Debian's launcher looks for the server only where it would be installed.
	ln -sf wineserver64 "$debian/usr/lib/wine/wineserver"
	# Wine 10 looks for its data one folder too deep, before it tries where that would be installed.
	ln -sfn . "$debian/usr/share/wine/wine"
	# Where the system has no configuration for fonts, every program would complain on stderr.
	echo '<fontconfig/>' >"$debian/fonts.conf"

	# Wine takes a library for its own if this mark follows the first 64 bytes.
	zlib=$debian/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
	rm -f "$zlib"
	cp "$debian/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
	printf 'Wine builtin DLL\0' | dd of="$zlib" bs=1 seek=64 conv=notrunc 2>/dev/null

	# Go gets its random numbers from this library, which Wine 8 lacks.
	printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' \
		>"$debian/bcryptprimitives.def"
	write_wrapper mingw-ld "exec $(quote "$debian/usr/bin/x86_64-w64-mingw32-ld")"
	"$tools/bin/mingw-ld" --shared -e 0 -o "$tools/lib/bcryptprimitives.dll" "$debian/bcryptprimitives.def"

	server=$debian/usr/lib/wine/wineserver64
	write_wrapper wineserver "exec $(quote "$server")"
	run=exec
	# Debian 13's server crashes if TMPDIR is set, and its clients must look for it where it then is.
	case $("$tools/bin/wineserver" --version 2>&1) in
	"Wine 10."*) run="exec env -u TMPDIR" ;;
	esac
	write_wrapper wineserver "$run $(quote "$server")"
	write_wrapper wine "FONTCONFIG_FILE=$(quote "$debian/fonts.conf") $run $(quote "$debian/usr/lib/wine/wine64")"
}

# from_chromium TOOL PACKAGE takes the system's browser, or else unpacks one with a font.
from_chromium() {
	if file=$(command -v "$1"); then
		ln -sf "$file" "$tools/bin/$1"
		return
	fi
	# A folder of its own keeps a desktop's libraries from the other tools.
	debian=$tools/chromium
	unpack "$2" chromium-common fonts-dejavu-core
	# Without a font it draws no text, and the package's configuration names only the system's folders.
	cat >"$debian/fonts.conf" <<-EOF
		<fontconfig>
		<dir prefix="relative">usr/share/fonts</dir>
		<dir>/usr/share/fonts</dir>
		<cachedir prefix="xdg">fontconfig</cachedir>
		<alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
		<alias><family>serif</family><prefer><family>DejaVu Serif</family></prefer></alias>
		<match><edit name="family" mode="append_last"><string>DejaVu Sans</string></edit></match>
		</fontconfig>
	EOF
	# Debian's launcher looks for the program only where it would be installed.
	write_wrapper "$1" "FONTCONFIG_FILE=$(quote "$debian/fonts.conf") exec $(quote "$debian/usr/lib/chromium/chromium")"
}

# These never come from PATH, where aws may be version 1 and
# session-manager-plugin may be a link to ssm-proxy itself.
from_conda() {
	prefix=$tools/conda/${2%%=*}
	file=$prefix/bin/$1
	case $1 in
	ansible-python) file=$prefix/bin/python ;;
	ansible-playbook-aws) file=$prefix/bin/ansible-playbook ;;
	*-recent) file=$prefix/bin/${1%-recent} ;;
	*-oldest)
		prefix=$prefix-oldest
		file=$prefix/bin/${1%-oldest}
		;;
	esac
	# The provider is no command, but a folder in which tofu finds it.
	[ "$1" != terraform-provider-aws ] || file=$prefix/plugins/registry.terraform.io
	if [ ! -e "$file" ]; then
		if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
			package=$(without_conda "$1") || exit 1
			wrap "$1" "$package"
			return
		fi
		echo "install-tools: installing $2" >&2
		# shellcheck disable=SC2046 # A + parts the packages of one environment.
		"$conda" create -q -y -p "$prefix" --override-channels -c conda-forge $(echo "$2" | tr + ' ') >/dev/null
	fi
	# bin/tsc works only in an activated environment.
	if [ "$1" = tsc ]; then
		file=$prefix/lib/node_modules/typescript/bin/tsc
		printf '#!/bin/sh\nexec %s %s "$@"\n' "$(quote "$prefix/bin/node")" "$(quote "$file")" >"$tools/bin/$1"
		chmod +x "$tools/bin/$1"
		return
	fi
	# bin/pwsh is a launcher that finds the program by $0, so a link to it cannot run.
	[ "$1" != pwsh ] || file=$prefix/powershell/pwsh
	ln -sf "$file" "$tools/bin/$1"
}

# from_npm TOOL FOLDER installs what scripts/FOLDER's lock file pins, and writes a
# node that can require it. No package's own install script runs.
from_npm() {
	from_conda node nodejs=24
	echo "install-tools: installing $2" >&2
	packages=$tools/npm/$2
	mkdir -p "$packages"
	cp "$tools/../scripts/$2/package.json" "$tools/../scripts/$2/package-lock.json" "$packages"
	(cd "$packages" && PATH=$tools/conda/nodejs/bin:$PATH npm ci --ignore-scripts --no-audit --no-fund >/dev/null)
	printf '#!/bin/sh\nNODE_PATH=%s exec %s "$@"\n' \
		"$(quote "$packages/node_modules")" "$(quote "$tools/bin/node")" >"$tools/bin/$1"
	chmod +x "$tools/bin/$1"
}

# Naming a version keeps the tool's dependencies out of our go.mod. The settings
# are the release's, so that the two share the compiled standard library.
from_go() {
	echo "install-tools: building $2" >&2
	CGO_ENABLED=0 GOBIN=$tools/bin go install -trimpath "$2"
}

from_system() { command -v "$1" >/dev/null; }

have() { [ -e "$tools/bin/$1" ] || [ -e "$tools/lib/$1" ]; }

optional=
case ${1:-} in
--how)
	how "$2"
	exit
	;;
--optional)
	[ -n "${CI:-}" ] || optional=yes
	shift
	;;
esac

mkdir -p "$tools/bin" "$tools/lib"
# This file is there once this run has asked for apt's lists.
updated=$tools/apt/updated.$$
trap '[ ! -e "$updated" ] || rm "$updated"' EXIT

missing=
for tool in "$@"; do
	if have "$tool"; then
		continue
	fi
	origin=$(source_of "$tool")
	# A failure ends only this tool's subshell. Inside an `if`, the subshell would ignore set -e.
	set +e
	(
		set -e
		"from_${origin% *}" "$tool" "${origin#* }"
	)
	status=$?
	set -e
	[ $status -eq 0 ] || missing="$missing $tool"
done

[ -n "$missing" ] || exit 0
if [ -n "$optional" ]; then
	echo "install-tools: going on without$missing" >&2
	exit 0
fi
echo "install-tools: these are missing:" >&2
for tool in $missing; do
	echo "  $(how "$tool")" >&2
done
exit 1
