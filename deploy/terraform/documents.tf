# Nothing here needs a provider, so that tests can evaluate it offline.
locals {
  stop_seconds = 120 # the most that Fargate allows
  store_prefix = "ssm-gateway"

  consoles         = var.console == null ? [] : [var.console]
  console_port     = 8080
  console_url_port = try(tonumber(regex(":(\\d+)$", var.console.url)[0]), 443)

  # The caller's text is first, so that errors give its line numbers.
  config = join("\n", [var.access, templatefile("${path.module}/settings.yaml.tftpl", {
    region          = local.region
    store           = "s3://${local.bucket}/${local.store_prefix}"
    trusted_proxies = local.load_balancer_cidrs
    drain_seconds   = local.stop_seconds - 30 # leaves time to end the SSM sessions
    consoles        = [for console in local.consoles : { listen = "0.0.0.0:${local.console_port}", url = console.url }]
  })])

  gateway_statements = jsondecode(replace(
    replace(file("${path.module}/../iam/gateway.json"), "111122223333", local.account_id),
    "arn:aws:", "arn:${local.partition}:",
  )).Statement

  store_statements = jsondecode(replace(
    replace(file("${path.module}/../iam/gateway-store.json"), "example-bucket", local.bucket),
    "arn:aws:", "arn:${local.partition}:",
  )).Statement

  task_policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [for s in local.gateway_statements : s if s.Sid != "PushKeys"],
      [for s in local.gateway_statements : merge(s, { Condition = { StringEquals = { "ec2:osuser" = var.os_users } } }) if s.Sid == "PushKeys"],
      local.store_statements,
      [for arn in var.assumable_role_arns : { Effect = "Allow", Action = "sts:AssumeRole", Resource = arn }],
    )
  })
}
