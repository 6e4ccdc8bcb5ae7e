- name: Provision the image
  hosts: default
  gather_facts: false
  tasks:
    - name: Leave a mark
      ansible.builtin.copy: {content: "ansible\n", dest: built-by-ansible, mode: "0644"}
