output "dns_name" {
  description = "Where users connect, on port 22."
  value       = aws_lb.this.dns_name
}

output "console" {
  description = "The console's URL, the redirect URI for a provider, and the target of a DNS alias for it; or null."
  value = one([for console in local.consoles : {
    url          = console.url
    redirect_uri = "${trimsuffix(lower(console.url), ":443")}/callback"
    dns_name     = aws_lb.this.dns_name
    zone_id      = aws_lb.this.zone_id
  }])
}

output "task_role_arn" {
  description = "The role that other accounts' roles must trust."
  value       = aws_iam_role.task.arn
}

output "task_security_group_id" {
  description = "For one-off tasks, and to admit a metrics scraper to port 9090."
  value       = aws_security_group.task.id
}

output "log_group_name" {
  description = "Holds the audit trail and the gateway's own log."
  value       = aws_cloudwatch_log_group.this.name
}

output "file_system_id" {
  description = "The file system that keep_file_system keeps, or null."
  value       = one(aws_efs_file_system.state[*].id)
}

output "bucket" {
  description = "Holds pins, sign-ins, recordings and history."
  value       = aws_s3_bucket.store.bucket
}

output "operator_config" {
  description = "A file for `ssm-gatewayd --config`, with which an operator who has the public host key can run status and the like."
  value       = local.config
}
