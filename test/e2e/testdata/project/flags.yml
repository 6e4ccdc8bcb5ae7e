- hosts: web:db
  gather_facts: false
  tasks:
    - raw: "{{ note }} flags {{ hostvars | to_json | length }}"
