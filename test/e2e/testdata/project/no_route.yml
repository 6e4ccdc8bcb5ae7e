# A project's own settings either leave the route in place, or stop the task.
- hosts: web
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - raw: "{{ note }} own-jump"
      vars:
        ansible_ssh_common_args: -o ProxyJump=outsider -o HostName=outsider
    - raw: "{{ note }} unlisted-id"
      vars:
        ansible_host: i-0fffffffffffffff0
