# Adds an expiring line to a user's authorized_keys, and sweeps up our expired ones.
# Runs as root. The caller sets KEY_USER, KEY_LINE and KEY_LIFE (seconds) above.
set -eu
PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin
LC_ALL=C

fail() {
	echo "$*" >&2
	exit 1
}

# The edit runs as the user, so no link in their folder leads anywhere that they
# could not go themselves. With KEY_LINE empty it only sweeps. It also sweeps
# the lines that expire within KEY_EARLY seconds.
KEY_EDIT='
set -eu
umask 077
fail() { echo "$*" >&2; exit 1; }
dir=$KEY_HOME/.ssh
file=$dir/authorized_keys
[ "$(id -u)" != 0 ] || [ ! -L "$dir" ] || fail "$dir is a symbolic link"
if [ ! -d "$dir" ]; then
	mkdir "$dir" 2>/dev/null || [ -d "$dir" ] || fail "cannot make $dir"
	restorecon "$dir" 2>/dev/null || :
fi

lock=$dir/.ssm-proxy.lock
draft=$dir/.ssm-proxy.$$
[ ! -L "$lock" ] || fail "$lock is a symbolic link"
[ -w "$dir" ] || fail "the user cannot write to $dir"
if command -v flock >/dev/null; then
	exec 9>>"$lock"
	flock 9
	trap "rm -f \"\$draft\"" EXIT
else
	tries=0
	until mkdir "$lock.d" 2>/dev/null; do
		[ $((tries += 1)) -lt 40 ] || fail "$lock.d is held; remove it if no delivery is running"
		sleep 1
	done
	trap "rm -f \"\$draft\"; rmdir \"\$lock.d\"" EXIT
fi
trap "exit 1" HUP INT TERM

rm -f "$draft"
old=/dev/null
[ ! -L "$file" ] || fail "$file is a symbolic link"
if [ -e "$file" ]; then
	[ -n "$(find "$file" -prune -type f -user "$(id -u)")" ] || fail "$file is not a file that the user owns"
	cp -p "$file" "$draft"
	chmod u+w "$draft"
	old=$file
fi
now=$(date +%s)
awk -v now="$((now + KEY_EARLY))" "!(\$NF ~ /^ssm-proxy-expires=[0-9]+\$/ && substr(\$NF, 19) + 0 <= now + 0)" <"$old" >"$draft"
if [ -n "$KEY_LINE" ]; then
	expires=$((now + KEY_LIFE))
	stamp() { date "$@" -d "@$expires" +%Y%m%d%H%M%S; }
	case $KEY_CLOCK in
	utc) option="expiry-time=\"$(stamp -u)Z\" " ;;
	local) option="expiry-time=\"$(stamp)\" " ;;
	*) option= ;;
	esac
	printf "%s%s ssm-proxy-expires=%s\n" "$option" "$KEY_LINE" "$expires" >>"$draft"
fi
[ -z "$(find "$old" -prune ! -perm -200)" ] || chmod u-w "$draft"
mv -f "$draft" "$file"
'

# Some sshd versions print their version only along with a usage error.
# The client's version stands in for the server's, unless that may be dropbear.
version=$({ sshd -V; command -v dropbear >/dev/null || ssh -V; } 2>&1 | awk 'match($0, /OpenSSH_[0-9]+\.[0-9]+/) {
	split(substr($0, RSTART + 8, RLENGTH - 8), v, "."); print v[1] * 100 + v[2]; exit }')
if [ "${version:-0}" -ge 901 ]; then
	KEY_CLOCK=utc
elif [ "${version:-0}" -ge 707 ]; then
	KEY_CLOCK=local
else
	KEY_CLOCK=none
fi

# getent would take a number for a uid.
account=$(getent passwd -- "$KEY_USER") || account=
[ "${account%%:*}" = "$KEY_USER" ] || fail "there is no user $KEY_USER"
field() { printf '%s\n' "$account" | cut -d: -f"$1"; }
uid=$(field 3)
KEY_HOME=$(field 6)
KEY_EARLY=0
export PATH LC_ALL KEY_EDIT KEY_HOME KEY_LINE KEY_LIFE KEY_CLOCK KEY_EARLY
cd /

if [ "$(id -u)" = "$uid" ]; then
	set -- sh -c 'eval "$KEY_EDIT"'
elif setpriv --help 2>/dev/null | grep -q init-groups; then
	set -- setpriv --reuid "$uid" --regid "$(field 4)" --init-groups sh -c 'eval "$KEY_EDIT"'
else
	set -- su -s /bin/sh -c 'eval "$KEY_EDIT"' -- "$KEY_USER"
fi
"$@"

# Without expiry-time the line must be removed. With a local time it should be:
# those versions can be an hour out in summer. A shutdown would leave the line for
# good, so at its signal the job sweeps at once.
if [ "$KEY_CLOCK" != utc ]; then
	KEY_LINE='' $(command -v setsid || echo nohup) sh -c '
		trap : TERM
		sleep $((KEY_LIFE + 1)) &
		wait $! || KEY_EARLY=$KEY_LIFE
		exec "$@"' sweep "$@" </dev/null >/dev/null 2>&1 &
fi
