# docs/gateway-reference.md explains every key. Check a change with: ssm-gatewayd check --config FILE
listen: 0.0.0.0:2222
admin_listen: 127.0.0.1:9090 # /metrics, /healthz, /readyz
state_dir: /var/lib/ssm-gatewayd
audit_log: /var/log/ssm-gatewayd/audit.jsonl # "-" is stdout
region: eu-west-1

# Nobody can log in until you add their public keys, as in
#   keys: ["ssh-ed25519 AAAA… laptop"]
users:
  ops1: {keys: [], groups: [ops]}
  dev1: {keys: []}

accounts:
  prod: {role: "arn:aws:iam::444455556666:role/ssm-gateway", regions: [eu-west-1]}

# All that no rule allows is denied.
rules:
  - name: ops-login
    groups: [ops]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user], record: true}

  - name: dev-tunnel
    users: [dev1]
    targets: {ids: [i-0123456789abcdef0]}
    tunnel: {ports: [22], push_key_for: [ec2-user]}

  - name: dev-database
    users: [dev1]
    accounts: [prod]
    targets: {tags: {Role: bastion}}
    tunnel: {remote_hosts: ["db.internal:5432"]}
