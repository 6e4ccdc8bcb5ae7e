#!/bin/sh
# Run by `make demo` inside the sandbox, whose HOME is a scratch folder.
set -eu
: "${SANDBOX_INSTANCE:?run make demo}"

root=$(cd "$(dirname "$0")/../.." && pwd)
PATH=$root/bin:$root/.tools/bin:$PATH
cd "$HOME"
export SSM_PROXY_IDENTITY="$HOME/ssm-proxy/id" SSM_PROXY_STATE_DIR="$HOME/state"
# ssh finds ~/.ssh through the password database, so every command below is told of this file instead.
printf 'IdentityAgent none\nUserKnownHostsFile "%s"\nGlobalKnownHostsFile /dev/null\n' "$HOME/known_hosts" >config

show() { printf '\n$ %s\n' "$*"; }

echo "A stand-in for AWS is running on loopback, with a real sshd on each instance."
echo "A scratch folder stands for ~/.ssh."

show "ssm-proxy setup"
ssm-proxy setup --ssh-config "$HOME/config" >said
sed "s|$HOME/||g" said

show "ssm-proxy list"
ssm-proxy list

# Without nss_wrapper, the instances' one user is whoever runs this.
login=web-01.ssm
[ "$SANDBOX_USER" = ec2-user ] || login=$SANDBOX_USER@$login
show "ssh $login 'id -un; uname -s'"
ssh -F config "$login" 'id -un; uname -s' </dev/null

dd if=/dev/urandom of=sent bs=100 count=10000 2>/dev/null
show "sftp $login"
printf 'put sent stored\nls -l stored\nget stored fetched\n' | sftp -F config -b - "$login"
cmp sent fetched
echo "The file came back intact."

ssh-keygen -q -N '' -t ed25519 -f ops1
cat >gateway.yaml <<END
listen: 127.0.0.1:0
state_dir: $HOME/gateway
audit_log: $HOME/audit.jsonl
users: {ops1: {keys: ["$(cat ops1.pub)"]}}
rules:
  - {name: demo, users: [ops1], targets: {ids: [$SANDBOX_INSTANCE]}, login: {as: ["$SANDBOX_USER"], record: true}}
END
: >gateway.log
ssm-gatewayd serve --config gateway.yaml 2>gateway.log &
gateway=$!
trap 'kill $gateway' EXIT
port='' tries=0
while [ -z "$port" ] && [ $((tries += 1)) -le 300 ]; do
	sleep 0.1
	port=$(sed -n 's/.*"ssh":"127.0.0.1:\([0-9]*\)".*/\1/p' gateway.log)
done

show "ssh $SANDBOX_USER+$SANDBOX_INSTANCE@gateway 'echo through the gateway'"
ssh -F /dev/null -i ops1 -p "${port:?$(cat gateway.log)}" \
	-o IdentitiesOnly=yes -o IdentityAgent=none -o LogLevel=ERROR \
	-o UserKnownHostsFile="$HOME/gateway_hosts" -o StrictHostKeyChecking=accept-new \
	"$SANDBOX_USER+$SANDBOX_INSTANCE@127.0.0.1" 'echo through the gateway' </dev/null
trap - EXIT
kill $gateway
wait $gateway
show "cat audit.jsonl"
cat audit.jsonl
