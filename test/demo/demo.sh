#!/bin/sh
# Run by `make demo` inside the sandbox, whose HOME is a scratch folder.
set -eu
: "${SANDBOX_INSTANCE:?run make demo}"

root=$(cd "$(dirname "$0")/../.." && pwd)
PATH=$root/bin:$root/.tools/bin:$PATH
cd "$HOME"
export SSM_PROXY_IDENTITY="$HOME/ssm-proxy/id"
{
	printf 'ControlPath none\nIdentityAgent none\nUserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\n' "$SANDBOX_KNOWN_HOSTS"
	sed "s|~/.ssh|$HOME|" "$root/examples/ssh_config"
} >config
login=$SANDBOX_USER@$SANDBOX_INSTANCE

show() { printf '\n$ %s\n' "$*"; }

echo "A stand-in for AWS is running on loopback, with a real sshd as its instance."

show "ssh $login 'id -un; uname -s'"
ssh -F config "$login" 'id -un; uname -s' </dev/null

head -c 1000000 /dev/urandom >sent
show "sftp $login"
printf 'put sent stored\nls -l stored\nget stored fetched\n' | sftp -F config -b - "$login"
cmp sent fetched
echo "The file came back intact."
