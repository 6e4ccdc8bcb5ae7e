- name: Provision the image
  hosts: default
  gather_facts: false
  tasks:
    - name: Check the connection
      ansible.windows.win_ping:
