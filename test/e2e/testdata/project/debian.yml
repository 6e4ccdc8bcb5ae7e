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
        ssh_args: -F {{ work }}/plain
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
