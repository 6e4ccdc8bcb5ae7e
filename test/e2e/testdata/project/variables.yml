# Each task runs `note LAYOUT`, which records where it ran, as whom, and which of ssh's arguments applied.
- hosts: web:db
  gather_facts: false
  tasks:
    - raw: "{{ note }} files"
    - raw: "{{ note }} delegated-to-controller"
      delegate_to: localhost
      run_once: true

- hosts: web
  gather_facts: false
  connection: local
  tasks:
    - raw: "{{ note }} local-play"

- hosts: web
  gather_facts: false
  remote_user: from-play
  vars:
    ansible_ssh_common_args: -o SendEnv=FROM_play
  tasks:
    - raw: "{{ note }} play"
    - raw: "{{ note }} local-task"
      connection: local
    - raw: "{{ note }} delegated"
      delegate_to: db
    - raw: "{{ note }} delegated-to-other-inventory"
      delegate_to: outsider

- hosts: web
  gather_facts: false
  tasks:
    - raw: "{{ note }} own-ssh-config"
      vars:
        ansible_ssh_args: -F {{ work }}/stating
    - name: Copy by each method, with no fallback
      copy: {content: "{{ item }}", dest: "{{ work }}/by-{{ item }}", mode: "0644"}
      loop: [sftp, scp]
      vars:
        ansible_ssh_transfer_method: "{{ item }}"
        ansible_ssh_args: -F {{ work }}/plain -o ControlMaster=auto -o ControlPersist=1s
