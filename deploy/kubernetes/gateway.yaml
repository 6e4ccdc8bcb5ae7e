listen: 0.0.0.0:2222
admin_listen: 0.0.0.0:9090
state_dir: /var/lib/ssm-gatewayd
store: s3://example-bucket/ssm-gateway
host_key: /etc/ssm-gatewayd/host_key
audit_log: "-"
region: eu-west-1
public_address: gateway.example.com # as users reach the load balancer

# For the web console, uncomment this, and `components` in kustomization.yaml.
# console:
#   listen: 0.0.0.0:8443
#   url: https://gateway.example.com
#   tls_certificate: /etc/ssm-gatewayd-console/tls.crt
#   tls_key: /etc/ssm-gatewayd-console/tls.key

# Together these must fit in the deployment's terminationGracePeriodSeconds.
drain_delay: 60s # the load balancer is slow to stop sending new connections
drain_timeout: 5m

# Nobody can log in until you add their public keys.
users:
  ops1: {keys: [], groups: [ops]}

rules:
  - name: ops-login
    groups: [ops]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user], record: true}
