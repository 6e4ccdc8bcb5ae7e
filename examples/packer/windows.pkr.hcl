# Builds a Windows image over SSH, with no inbound port. Prepare as for linux.pkr.hcl.
# The Ansible provisioner needs ansible-core 2.18 or later, and ansible.windows.

variable "region" { type = string }
variable "source_ami" { type = string }
variable "instance_profile" { type = string }

source "amazon-ebs" "windows" {
  region               = var.region
  source_ami           = var.source_ami
  instance_type        = "t3.large"
  ami_name             = "example-windows-${formatdate("YYYYMMDDhhmmss", timestamp())}"
  iam_instance_profile = var.instance_profile
  user_data_file       = "${path.root}/windows-user-data.txt"
  communicator         = "ssh"
  ssh_interface        = "session_manager"
  ssh_username         = "Administrator"
  ssh_timeout          = "20m"
}

build {
  sources = ["source.amazon-ebs.windows"]

  provisioner "ansible" {
    playbook_file = "${path.root}/windows.yml"
    use_proxy     = false
    user          = "Administrator"
    # Without the shell type, Ansible sends /bin/sh to PowerShell and the build fails.
    inventory_file_template = "default ansible_host=${build.ID} ansible_user=Administrator ansible_connection=ssh ansible_shell_type=powershell\n"
    ansible_env_vars        = ["ANSIBLE_TIMEOUT=60", "SSM_PROXY_REGION=${var.region}"]
    extra_arguments = [
      "--ssh-common-args", "-o 'ProxyCommand=ssm-proxy connect %h %p' -o StrictHostKeyChecking=accept-new",
    ]
  }

  # Keep the build's key out of the image.
  provisioner "powershell" {
    inline = ["Clear-Content $env:ProgramData\\ssh\\administrators_authorized_keys"]
  }
}
