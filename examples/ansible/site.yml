- name: Reach every Linux instance whose agent is online
  hosts: platform_linux:&agent_online
  gather_facts: false
  tasks:
    - name: Check the connection
      ansible.builtin.ping:

    - name: Ask for the kernel's name
      ansible.builtin.command: uname -s
      changed_when: false
