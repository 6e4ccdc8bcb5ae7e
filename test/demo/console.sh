#!/bin/sh
# Run by `make demo-console` inside the sandbox's fleet, whose HOME is a scratch folder.
set -eu
: "${SANDBOX_INSTANCE:?run make demo-console}"

root=$(cd "$(dirname "$0")/../.." && pwd)
PATH=$root/bin:$root/.tools/bin:$PATH
cd "$HOME"
export TERM=xterm-256color

gateway='' session=''
finish() {
	trap '' HUP INT TERM
	for child in $session $gateway; do kill "$child" 2>/dev/null || :; done
	wait
}
trap finish EXIT
trap 'exit 0' HUP INT TERM

fail() {
	echo "$1" >&2
	cat "$2" >&2
	exit 1
}

# await FILE TEXT waits for a program in the background to write something.
await() {
	tries=0
	until grep -q "$2" "$1"; do
		kill -0 "$gateway" 2>/dev/null || fail "The gateway has stopped:" gateway.log
		[ $((tries += 1)) -le 600 ] || fail "Gave up waiting for $1:" "$1"
		sleep 0.1
	done
}

echo "A stand-in for AWS is running on loopback, with a company's instances in several accounts."

cat >config <<END
IdentitiesOnly yes
IdentityAgent none
BatchMode yes
LogLevel ERROR
UserKnownHostsFile "$HOME/gateway_hosts"
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking accept-new
Host gateway
    HostName 127.0.0.1
END
for person in developer on-call contractor lead operator; do
	ssh-keygen -q -N '' -t ed25519 -C "$person" -f "$person"
done

# Without nss_wrapper, every instance has one user: whoever runs this.
web_user=ubuntu
ssh-keygen -q -N '' -t ed25519 -f probe
SSM_PROXY_IDENTITY=$HOME/probe ssh -n -F config -i probe -o 'ProxyCommand ssm-proxy connect %r@%h' \
	"$web_user@any.web" true 2>/dev/null || web_user=$SANDBOX_USER

cat >gateway.yaml <<END
listen: 127.0.0.1:0
public_address: gateway.example.com
console: {listen: "127.0.0.1:0", url: "http://localhost:0"}
state_dir: gateway
audit_log: audit.jsonl
drain_timeout: 1s

users:
  developer: {keys: ["$(cat developer.pub)"], groups: [developers]}
  on-call: {keys: ["$(cat on-call.pub)"], groups: [developers]}
  contractor: {keys: ["$(cat contractor.pub)"], groups: [developers, contractors]}
  lead: {keys: ["$(cat lead.pub)"], groups: [developers, leads]}
  operator: {keys: ["$(cat operator.pub)"], groups: [platform]}
operators: [platform]

accounts:
  dev: {role: "arn:aws:iam::333333333333:role/ssm-gateway", regions: [us-east-1, eu-west-1]}
  prod: {regions: [us-east-1]}

rules:
  - name: dev-web
    groups: [developers]
    accounts: [dev]
    targets: {tags: {Role: web}}
    login: {as: ["$web_user"], record: true, browser: true}
  - name: dev-bastion
    groups: [developers, platform]
    accounts: [dev]
    targets: {tags: {Role: bastion}}
    login: {as: ["$SANDBOX_USER"], record: true, browser: true}
  - name: dev-database
    groups: [developers]
    accounts: [dev]
    targets: {tags: {Role: db}}
    tunnel: {ports: [5432]}
  - name: prod-incident
    groups: [developers]
    accounts: [prod]
    targets: {tags: {Role: web}}
    login: {as: ["$web_user"], record: true, browser: true}
    approval: {by: [leads], max: 4h}

deny:
  - {name: no-contractors-in-prod, groups: [contractors], targets: {tags: {Env: prod}}}
END
: >gateway.log
ssm-gatewayd serve --config gateway.yaml 2>gateway.log &
gateway=$!
await gateway.log '"ssh":"127.0.0.1:'
sed -n 's/.*"ssh":"127.0.0.1:\([0-9]*\)".*/    Port \1/p' gateway.log >>config

# as PERSON ARGUMENT... is ssh with that person's key. It shows what ssh said only if that fails.
as() {
	person=$1
	shift
	ssh -n -F config -i "$person" "$@" 2>ssh.log || fail "$person could not run ssh $*:" ssh.log
}

# perform PERSON ROUTE COMMAND... types each command at a shell on a terminal, once that has shown its prompt.
perform() {
	person=$1 route=$2
	shift 2
	: >screen
	ssh -tt -F config -i "$person" "$route@gateway" "PS1='\$ ' exec sh -i" <keyboard >>screen 2>&1 &
	session=$!
	for command in "$@" exit; do
		await screen '\$ $'
		sleep 0.5
		: >screen
		printf '%s\n' "$command"
	done >keyboard
	wait "$session" || fail "$person's session on $route failed:" screen
	session=''
}
mkfifo keyboard

cat >deploy.sh <<'END'
printf '\033[1mDeploying shop %s\033[0m\n' "$1"
for step in 'Unpacking the release' 'Migrating the database' 'Warming the cache'; do
	bar=''
	for percent in 20 40 60 80 100; do
		bar=$bar====
		printf '\r  %-24s \033[36m%-20s\033[0m %3d%%' "$step" "$bar" "$percent"
		sleep 0.2
	done
	printf '  \033[32mdone\033[0m\n'
done
printf '\033[1;32mshop %s is live.\033[0m\n' "$1"
END
cat >health.sh <<'END'
for service in nginx shop payments search; do
	printf '  %-10s \033[32mhealthy\033[0m\n' "$service"
	sleep 0.4
done
printf '  %-10s \033[1;31mstuck\033[0m    \033[33m1,204 messages are waiting\033[0m\n' orders
END
cat >traffic.sh <<'END'
while :; do
	for request in '32m200 GET /' '32m200 GET /cart' '32m201 POST /orders' '33m404 GET /offers' '31m502 GET /search'; do
		printf '\033[2m%s\033[0m \033[%s\033[0m\n' "$(date +%T)" "$request" || exit
		sleep 2
	done
done
END

# upload PERSON ROUTE FILE
upload() {
	echo "put $3" | sftp -F config -i "$1" -b - "$2@gateway" >ssh.log 2>&1 || fail "$1 could not upload $3:" ssh.log
}

# web PERSON ACCOUNT prints the route to a web server whose agent is connected.
web() {
	as "$1" gateway list >instances
	sed -n "s/^\(i-[0-9a-f]*\)  *web  *running  *online  *$2 .*/$web_user+\1/p" instances | sed -n 1p
}

echo "The developer uploads a script to a web server in dev, and runs it."
dev_web=$(web developer dev)
upload developer "$dev_web" deploy.sh
perform developer "$dev_web" 'ls -l deploy.sh' 'sh deploy.sh 2.4.1'

echo "The contractor runs a command there, and is refused in prod."
as contractor "$dev_web@gateway" 'uname -s; wc -l deploy.sh' >/dev/null
if ssh -n -F config -i contractor "$web_user+any.web.prod@gateway" true 2>ssh.log; then
	fail "The contractor got into prod." ssh.log
fi

echo "Whoever is on call asks for prod, the lead approves, and they look into an incident."
as on-call gateway request prod-incident --for 4h --reason the orders queue is stuck >request
as lead gateway approve "$(sed -n 's/^Request \([a-z0-9]*\) .*/\1/p' request)" >/dev/null
prod_web=$(web on-call prod)
upload on-call "$prod_web" health.sh
perform on-call "$prod_web" 'sh health.sh'

echo "The developer asks for prod too, and watches the traffic in dev meanwhile."
as developer gateway request prod-incident --for 1h --reason to roll out the fix for the orders queue >/dev/null
upload developer "$dev_web" traffic.sh
: >screen
ssh -n -tt -F config -i developer "$dev_web@gateway" 'sh traffic.sh' >>screen 2>&1 &
session=$!
await screen GET

link() {
	as "$1" gateway console >link
	printf '\n%s: %s\n  %s\n' "$1" "$2" "$(cat link)"
}

links() {
	link developer 'opens a terminal in dev, and waits for an approval'
	link lead 'approves or denies that request'
	link operator 'replays recordings, watches the live session, and can end it'
	echo
	echo 'Each link works once, for a minute. A browser holds one sign-in, so use a profile for each person.'
	echo 'Press Enter for new links, or Ctrl-C to stop.'
}

links
while read -r _; do links; done
wait "$gateway" || fail "The gateway has stopped:" gateway.log
