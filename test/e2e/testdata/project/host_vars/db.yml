ansible_ssh_extra_args: -o SendEnv=FROM_host
