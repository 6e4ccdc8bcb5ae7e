#!/bin/sh
# Add flags here, such as --profile, --region or --key-delivery auto. They then
# apply to the connections too. Keep the exec, which lets a failure stop Ansible.
exec ssm-proxy inventory "$@"
