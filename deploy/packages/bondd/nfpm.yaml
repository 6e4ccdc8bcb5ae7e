# scripts/dist.sh runs nfpm on this, in the folder of a Linux archive.
name: ssm-bondd
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
# A deb must have this field.
maintainer: ssm-proxy
description: |-
  Faster SSH through Session Manager, on the instance's side
  ssm-bondd joins several of an ssm-proxy's sessions into one stream to sshd.
  It listens on loopback only, and needs no AWS credentials.

rpm:
  # Otherwise the builder's name is published.
  buildhost: localhost

scripts:
  postinstall: packages/bondd/postinstall.sh
  preremove: packages/bondd/preremove.sh
  postremove: packages/postremove.sh

contents:
  - {src: ssm-bondd, dst: /usr/bin/ssm-bondd, file_info: {mode: 0755}}
  - {src: deploy/systemd/ssm-bondd.socket, dst: /usr/lib/systemd/system/ssm-bondd.socket}
  - {src: deploy/systemd/ssm-bondd.service, dst: /usr/lib/systemd/system/ssm-bondd.service}
  - {dst: /usr/share/doc/ssm-bondd, type: dir}
  - {src: ssm-bondd.notices, dst: /usr/share/doc/ssm-bondd/THIRD-PARTY-NOTICES.txt}
  - {src: docs/networks.md, dst: /usr/share/doc/ssm-bondd/networks.md}
