# Installs ssm-bondd from the packages that `make dist` has built. See docs/networks.md#bonding.
- name: Install ssm-bondd
  hosts: all
  become: true
  vars:
    dist: "{{ playbook_dir }}/../dist"
    is_debian: "{{ ansible_facts.os_family == 'Debian' }}"
    debian_arch: "{{ 'arm64' if ansible_facts.architecture == 'aarch64' else 'amd64' }}"
    pattern: "{{ 'ssm-bondd_*_' ~ debian_arch ~ '.deb' if is_debian | bool else 'ssm-bondd-*.' ~ ansible_facts.architecture ~ '.rpm' }}"
    package: "{{ query('ansible.builtin.fileglob', dist ~ '/' ~ pattern) | first }}"
    copy_of_package: "/var/cache/{{ package | basename }}"
  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ package }}"
        dest: "{{ copy_of_package }}"
        mode: "0644"

    - name: Install the deb
      when: is_debian | bool
      ansible.builtin.apt:
        deb: "{{ copy_of_package }}"

    - name: Install the rpm
      when: not is_debian | bool
      ansible.builtin.dnf:
        name: "{{ copy_of_package }}"
        disable_gpg_check: true # the package is your own build

    - name: Listen
      ansible.builtin.systemd:
        name: ssm-bondd.socket
        enabled: true
        state: started
