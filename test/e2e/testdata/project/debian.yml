# These need Debian's Ansible, for Mitogen and ansible.posix.
- hosts: web
  gather_facts: false
  vars:
    ansible_connection: ssh
  tasks:
    - ansible.posix.synchronize:
        src: flags.yml
        dest: synchronized
        rsync_path: "{{ note }} synchronize; rsync"
        use_ssh_args: true
      # None of the project's arguments, as by default. The module's own ssh_args is gone from ansible.posix 2.
      vars:
        ansible_ssh_args: -F {{ work }}/plain
        ansible_ssh_common_args: ""
        ansible_ssh_extra_args: ""
    - ansible.posix.synchronize:
        src: flags.yml
        dest: synchronized
        rsync_path: "{{ note }} synchronize-with-arguments; rsync"
        use_ssh_args: true

- hosts: web:db
  gather_facts: false
  strategy: mitogen_linear
  tasks:
    - command: "{{ note }} mitogen"

- hosts: web
  gather_facts: false
  strategy: mitogen_linear
  tasks:
    - command: "{{ note }} mitogen-delegated"
      delegate_to: db
