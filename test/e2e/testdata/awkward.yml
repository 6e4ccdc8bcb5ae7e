# What breaks a connection that types commands into a shell.
- hosts: ssm
  gather_facts: true
  tasks:
    - ansible.builtin.assert:
        that:
          - ansible_facts.system == 'Linux'
          - ssm_tags.Note is search('lookup')

    - ansible.builtin.command: printenv BECAME
      become: true
      register: became
      failed_when: became.stdout != 'yes'

    - ansible.builtin.command:
        cmd: cat
        stdin: "first\n$second `third`"
      register: echoed
      failed_when: echoed.stdout_lines != ['first', '$second `third`']

    - ansible.builtin.shell: exit 113
      register: exited
      failed_when: exited.rc != 113

    - ansible.builtin.raw: exit 7
      register: raw
      failed_when: raw.rc != 7

    - ansible.builtin.copy: {src: "{{ work }}/sent", dest: stored, mode: "0600"}
    - ansible.builtin.fetch: {src: stored, dest: "{{ work }}/fetched", flat: true}
