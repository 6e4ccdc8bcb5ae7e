#!/bin/sh
# Add flags here, such as --profile, --region or --key-delivery auto. They then
# apply to the connections too.
exec ssm-proxy inventory "$@"
