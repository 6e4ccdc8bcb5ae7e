# Builds an image with no inbound port. First: ssm-proxy setup --plugin DIR, with DIR on PATH.
# Packer 1.7 and later also need:
#   packer plugins install github.com/hashicorp/amazon
#   packer plugins install github.com/hashicorp/ansible

variable "region" { type = string }
variable "source_ami" { type = string }
variable "instance_profile" { type = string }

# For a private EC2 endpoint. Empty means AWS's own.
variable "ec2_endpoint" { default = "" }

source "amazon-ebs" "linux" {
  region               = var.region
  custom_endpoint_ec2  = var.ec2_endpoint
  source_ami           = var.source_ami
  instance_type        = "t3.micro"
  ami_name             = "example-linux-${formatdate("YYYYMMDDhhmmss", timestamp())}"
  iam_instance_profile = var.instance_profile
  ssh_interface        = "session_manager"
  ssh_username         = "ec2-user"
}

build {
  sources = ["source.amazon-ebs.linux"]

  provisioner "shell" {
    remote_folder = "."
    inline        = ["uname -s > built-by-shell"]
  }

  # Ansible makes its own connection to the instance's id, with Packer's key.
  provisioner "ansible" {
    playbook_file           = "${path.root}/linux.yml"
    use_proxy               = false
    user                    = "ec2-user"
    inventory_file_template = "default ansible_host=${build.ID} ansible_user=ec2-user\n"
    ansible_env_vars        = ["ANSIBLE_TIMEOUT=60", "SSM_PROXY_REGION=${var.region}"]
    extra_arguments = [
      "--ssh-common-args", "-o 'ProxyCommand=ssm-proxy connect %h %p' -o StrictHostKeyChecking=accept-new",
    ]
  }
}
