ansible_ssh_common_args: -o SendEnv=FROM_group
ansible_user: from-group
