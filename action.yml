# Not yet run on GitHub. test/dist runs its script against the sandbox.
name: Set up ssm-proxy
description: Install ssm-proxy on Linux or macOS, and configure ssh or bring up the tunnels of ssm-proxy.yaml.

inputs:
  mode:
    description: '`setup` configures ssh, `up` brings up tunnels, and `install` only puts ssm-proxy on PATH.'
    default: setup
  version:
    description: >-
      A release's tag, such as v1.2.0, or `source` to build the action's own checkout, which needs Go. By default it
      is the release that `uses:` names, or the source where there is no such release.
    default: ''
  releases-url:
    description: >-
      The https address under which TAG/checksums.txt and the archives lie. By default, the releases of the action's
      repository.
    default: ''
  profile:
    description: The AWS profile, for `setup` or `up`.
    default: ''
  region:
    description: The AWS region, for `setup` or `up`.
    default: ''
  ssh-config:
    description: For `setup`, ssh's configuration file, if not ~/.ssh/config.
    default: ''
  file:
    description: For `up`, the file of tunnels, if not the workspace's ssm-proxy.yaml.
    default: ''
  tunnels:
    description: For `up`, the tunnels' names, with spaces or line breaks between them. By default, all.
    default: ''
  variables:
    description: >-
      For `up`, whether later steps get the variables that `ssm-proxy up -- COMMAND` would set, such as
      SSM_PROXY_PORT_NAME, PGPASSWORD and HTTPS_PROXY. Either `true` or `false`.
    default: 'true'

runs:
  using: composite
  steps:
    # Inputs go through the environment alone, so that no shell ever parses one.
    - shell: bash
      run: '"$BASH" "$GITHUB_ACTION_PATH/scripts/action.sh"'
      env:
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASES_URL: ${{ inputs.releases-url }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_REGION: ${{ inputs.region }}
        INPUT_SSH_CONFIG: ${{ inputs.ssh-config }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_TUNNELS: ${{ inputs.tunnels }}
        INPUT_VARIABLES: ${{ inputs.variables }}
