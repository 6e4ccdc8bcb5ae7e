variable "name" {
  description = "Names every resource."
  type        = string
  default     = "ssm-gatewayd"
}

variable "image" {
  description = "An image built from deploy/container/Dockerfile."
  type        = string
}

variable "init_image" {
  description = "An image with sh, chown and chmod, such as your copy of busybox. It sees the host key."
  type        = string
}

variable "access" {
  description = "The gateway's configuration as YAML, without the keys that settings.yaml.tftpl sets."
  type        = string
}

variable "host_key_secret_arn" {
  description = "A Secrets Manager secret whose whole value is the private host key."
  type        = string
}

variable "client_secret_arn" {
  description = "A Secrets Manager secret that becomes /etc/ssm-gatewayd/client_secret, for sso.client_secret_file."
  type        = string
  default     = null
}

variable "keep_file_system" {
  description = "For a gateway that was set up with EFS: keeps that, and copies it into the bucket before each task starts."
  type        = bool
  default     = false
}

variable "vpc_id" {
  description = "The VPC of the subnets."
  type        = string
}

variable "task_subnet_ids" {
  description = "Private subnets, one in each zone, that reach AWS's APIs by NAT or endpoints."
  type        = list(string)
}

variable "load_balancer_subnet_ids" {
  description = "Subnets for the load balancer, in the same zones."
  type        = list(string)
}

variable "client_cidrs" {
  description = "The IPv4 blocks that may connect."
  type        = list(string)
}

variable "console" {
  description = "Turns the web console on: its URL, an ACM certificate for that host, and the IPv4 blocks it admits."
  type        = object({ url = string, certificate_arn = string, client_cidrs = list(string) })
  default     = null

  validation {
    condition     = var.console == null || can(regex("^https://[\\w-]+(\\.[\\w-]+)+(:[1-9]\\d*)?$", var.console.url))
    error_message = "console.url must be https://HOST or https://HOST:PORT, with nothing after it."
  }
  validation {
    condition     = try([for port in regex(":(\\d+)$", var.console.url) : port != "22" && port <= 65535][0], true)
    error_message = "The port in console.url must be at most 65535, and not 22, which SSH has."
  }
  validation {
    condition     = var.console == null || can(regex("^arn:[^:]+:acm:.+:certificate/.", var.console.certificate_arn))
    error_message = "console.certificate_arn must be the ARN of an ACM certificate."
  }
  validation {
    condition     = var.console == null || can([for block in var.console.client_cidrs : cidrnetmask(block)][0])
    error_message = "console.client_cidrs must be one or more IPv4 blocks, such as 10.0.0.0/8."
  }
}

variable "internal" {
  description = "False gives the load balancer public addresses."
  type        = bool
  default     = true
}

variable "os_users" {
  description = "The accounts that the gateway may push keys for."
  type        = list(string)
  default     = ["ec2-user", "ubuntu"]
}

variable "assumable_role_arns" {
  description = "The roles that rules name."
  type        = list(string)
  default     = []
}

variable "replicas" {
  description = "How many tasks to run."
  type        = number
  default     = 2
}

variable "cpu" {
  description = "CPU units for each task."
  type        = number
  default     = 512
}

variable "memory" {
  description = "MiB for each task. For any but 1024, set limits.memory in access to the same."
  type        = number
  default     = 1024
}

variable "cpu_architecture" {
  description = "That of the images: X86_64 or ARM64."
  type        = string
  default     = "X86_64"
}

variable "log_retention_days" {
  description = "How long to keep the logs, which hold the audit trail."
  type        = number
  default     = 365
}
