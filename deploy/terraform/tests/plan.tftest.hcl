# The provider checks every argument against its schema, but makes no call.
mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "777788889999" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_subnet" {
    defaults = { cidr_block = "10.0.0.0/24" }
  }
  mock_resource "aws_s3_bucket" {
    defaults = { bucket = "the-bucket", arn = "arn:aws:s3:::the-bucket" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::777788889999:role/gateway" }
  }
  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:777788889999:loadbalancer/net/gateway/1" }
  }
  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:777788889999:targetgroup/gateway/1" }
  }
}

variables {
  image                    = "registry.example.com/ssm-gatewayd:1"
  init_image               = "registry.example.com/busybox:1"
  host_key_secret_arn      = "arn:aws:secretsmanager:eu-west-1:777788889999:secret:host-key"
  vpc_id                   = "vpc-1"
  task_subnet_ids          = ["subnet-1", "subnet-2"]
  load_balancer_subnet_ids = ["subnet-1", "subnet-2"]
  client_cidrs             = ["10.0.0.0/8"]
  access                   = "rules: []"
}

run "new" {
  command = plan

  assert {
    condition     = yamldecode(local.config).store == "s3://the-bucket/ssm-gateway"
    error_message = "The gateway does not use the bucket."
  }
  assert {
    condition     = strcontains(aws_iam_role_policy.task.policy, "arn:aws:s3:::the-bucket/ssm-gateway/*")
    error_message = "The gateway may not use the bucket."
  }
  assert {
    condition     = jsondecode(aws_ecs_task_definition.this.container_definitions)[*].name == ["init", "gateway"]
    error_message = "A new gateway has nothing to migrate."
  }
  assert {
    condition     = length(aws_efs_file_system.state) == 0 && output.file_system_id == null
    error_message = "A new gateway needs no file system."
  }
  assert {
    condition = alltrue([
      output.console == null,
      length(aws_lb_listener.console) + length(aws_lb_target_group.console) == 0,
      length(aws_vpc_security_group_ingress_rule.load_balancer_from_browsers) == 0,
      keys(aws_vpc_security_group_ingress_rule.task_from_load_balancer) == ["admin", "ssh"],
      length(aws_ecs_service.this.load_balancer) == 1,
    ])
    error_message = "Part of the console is there, though nobody asked for it."
  }
  assert {
    condition = alltrue([
      endswith(local.config, "\ndrain_timeout: 90s\n"),
      jsondecode(aws_ecs_task_definition.this.container_definitions)[1].portMappings[*].containerPort == [2222, 9090],
    ])
    error_message = "A gateway with no console would have its tasks replaced."
  }
}

run "upgrade_with_sign_in" {
  command = plan

  variables {
    keep_file_system  = true
    client_secret_arn = "arn:aws:secretsmanager:eu-west-1:777788889999:secret:client"
  }

  assert {
    condition     = jsondecode(aws_ecs_task_definition.this.container_definitions)[2].dependsOn[1].containerName == "migrate"
    error_message = "The gateway could start before its pins are in the bucket."
  }
  assert {
    condition     = strcontains(aws_iam_role_policy.execution.policy, "secret:client")
    error_message = "The task cannot read the client's secret."
  }
}

run "console" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  assert {
    condition = alltrue([
      aws_lb_listener.console[0].protocol == "TLS",
      aws_lb_listener.console[0].port == 443,
      aws_lb_listener.console[0].certificate_arn == var.console.certificate_arn,
    ])
    error_message = "The balancer does not end TLS where the URL says."
  }
  assert {
    condition     = aws_lb_target_group.console[0].proxy_protocol_v2
    error_message = "A client could forge its address."
  }
  assert {
    condition     = aws_lb_target_group.console[0].health_check[0].port == "9090"
    error_message = "Health checks belong on the admin port."
  }
  assert {
    condition = alltrue([
      yamldecode(local.config).console.listen == "0.0.0.0:8080",
      jsondecode(aws_ecs_task_definition.this.container_definitions)[1].portMappings[2].containerPort == 8080,
      toset(aws_ecs_service.this.load_balancer[*].container_port) == toset([2222, 8080]),
      aws_vpc_security_group_egress_rule.load_balancer_to_task["console"].to_port == 8080,
      aws_vpc_security_group_ingress_rule.task_from_load_balancer["console"].to_port == 8080,
    ])
    error_message = "The balancer cannot reach the console."
  }
  assert {
    condition = alltrue([
      keys(aws_vpc_security_group_ingress_rule.load_balancer_from_browsers) == ["10.1.0.0/16"],
      keys(aws_vpc_security_group_ingress_rule.load_balancer_from_clients) == ["10.0.0.0/8"],
    ])
    error_message = "The console and SSH do not each admit their own networks."
  }
  assert {
    condition     = output.console.redirect_uri == "https://gateway.example.com/callback"
    error_message = "The provider would be given the wrong redirect URI."
  }
}

run "console_on_another_port" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com:8443"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  assert {
    condition = alltrue([
      aws_lb_listener.console[0].port == 8443,
      aws_vpc_security_group_ingress_rule.load_balancer_from_browsers["10.1.0.0/16"].from_port == 8443,
      aws_vpc_security_group_ingress_rule.load_balancer_from_browsers["10.1.0.0/16"].to_port == 8443,
      output.console.redirect_uri == "https://gateway.example.com:8443/callback",
    ])
    error_message = "The port in the URL is not the one that is opened."
  }
}

run "console_without_tls" {
  command = plan

  variables {
    console = {
      url             = "http://gateway.example.com"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  expect_failures = [var.console]
}

run "console_with_a_path" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com/console"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  expect_failures = [var.console]
}

run "console_on_the_ssh_port" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com:22"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  expect_failures = [var.console]
}

run "console_on_no_port" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com:65536"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  expect_failures = [var.console]
}

run "console_with_no_certificate" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com"
      certificate_arn = "arn:aws:secretsmanager:eu-west-1:777788889999:secret:tls"
      client_cidrs    = ["10.1.0.0/16"]
    }
  }

  expect_failures = [var.console]
}

run "console_for_nobody" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = []
    }
  }

  expect_failures = [var.console]
}

run "console_for_ipv6" {
  command = plan

  variables {
    console = {
      url             = "https://gateway.example.com"
      certificate_arn = "arn:aws:acm:eu-west-1:777788889999:certificate/1"
      client_cidrs    = ["10.1.0.0/16", "2001:db8::/32"]
    }
  }

  expect_failures = [var.console]
}
