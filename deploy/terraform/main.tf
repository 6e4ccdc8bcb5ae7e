data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

data "aws_region" "current" {}

data "aws_subnet" "load_balancer" {
  count = length(var.load_balancer_subnet_ids)
  id    = var.load_balancer_subnet_ids[count.index]
}

locals {
  account_id          = data.aws_caller_identity.current.account_id
  partition           = data.aws_partition.current.partition
  region              = data.aws_region.current.region
  bucket              = aws_s3_bucket.store.bucket
  load_balancer_cidrs = data.aws_subnet.load_balancer[*].cidr_block

  uid        = 65532 # the image's user
  ssh_port   = 2222
  admin_port = 9090
  task_ports = merge(
    { ssh = local.ssh_port, admin = local.admin_port },
    { for _ in local.consoles : "console" => local.console_port },
  )

  secrets = concat(
    [{ name = "HOST_KEY", valueFrom = var.host_key_secret_arn }],
    var.client_secret_arn == null ? [] : [{ name = "CLIENT_SECRET", valueFrom = var.client_secret_arn }],
  )

  migration = [for _ in aws_efs_file_system.state : {
    name      = "migrate"
    image     = var.image
    command   = ["migrate"]
    essential = false
    user      = "${local.uid}:${local.uid}"
    dependsOn = [{ containerName = "init", condition = "SUCCESS" }]
    mountPoints = [
      { sourceVolume = "config", containerPath = "/etc/ssm-gatewayd", readOnly = true },
      { sourceVolume = "file-system", containerPath = "/var/lib/ssm-gatewayd" },
    ]
    readonlyRootFilesystem = true
    logConfiguration       = local.logging
  }]

  logging = {
    logDriver = "awslogs"
    options = {
      awslogs-group         = aws_cloudwatch_log_group.this.name
      awslogs-region        = local.region
      awslogs-stream-prefix = var.name
      mode                  = "blocking" # the other mode drops audit lines when its buffer fills
    }
  }
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/ecs/${var.name}"
  retention_in_days = var.log_retention_days
}

resource "aws_ecs_cluster" "this" {
  name = var.name
}

resource "aws_ecs_task_definition" "this" {
  family                   = var.name
  requires_compatibilities = ["FARGATE"]
  network_mode             = "awsvpc"
  cpu                      = var.cpu
  memory                   = var.memory
  task_role_arn            = aws_iam_role.task.arn
  execution_role_arn       = aws_iam_role.execution.arn

  runtime_platform {
    operating_system_family = "LINUX"
    cpu_architecture        = var.cpu_architecture
  }

  volume {
    name = "config"
  }

  volume {
    name = "tmp"
  }

  # This holds only recordings on their way to the bucket.
  volume {
    name = "state"
  }

  dynamic "volume" {
    for_each = aws_efs_access_point.state
    content {
      name = "file-system"
      efs_volume_configuration {
        file_system_id     = volume.value.file_system_id
        transit_encryption = "ENABLED"
        authorization_config {
          access_point_id = volume.value.id
          iam             = "ENABLED"
        }
      }
    }
  }

  container_definitions = jsonencode(concat([
    # ECS delivers secrets only as variables, and makes volumes that only root can
    # write. The gateway's image has no shell to deal with either.
    {
      name       = "init"
      image      = var.init_image
      essential  = false
      user       = "0"
      entryPoint = ["sh", "-euc"]
      command = [<<-EOT
        umask 077
        printf '%s\n' "$CONFIG" >/config/gateway.yaml
        printf '%s\n' "$HOST_KEY" >/config/host_key
        printf '%s\n' "$${CLIENT_SECRET:-}" >/config/client_secret
        chown -R ${local.uid}:${local.uid} /config /state
        chmod 1777 /scratch
      EOT
      ]
      environment = [{ name = "CONFIG", value = local.config }]
      secrets     = local.secrets
      mountPoints = [
        { sourceVolume = "config", containerPath = "/config" },
        { sourceVolume = "state", containerPath = "/state" },
        { sourceVolume = "tmp", containerPath = "/scratch" },
      ]
      readonlyRootFilesystem = true
      logConfiguration       = local.logging
    },
    ], local.migration, [
    {
      name      = "gateway"
      image     = var.image
      essential = true
      user      = "${local.uid}:${local.uid}"
      dependsOn = [for name in concat(["init"], local.migration[*].name) : { containerName = name, condition = "SUCCESS" }]
      # A restart in place keeps the volumes, so recordings that a crash left there are uploaded.
      restartPolicy = { enabled = true, ignoredExitCodes = [0], restartAttemptPeriod = 60 }
      stopTimeout   = local.stop_seconds
      portMappings = concat(
        [{ containerPort = local.ssh_port }, { containerPort = local.admin_port }],
        [for _ in local.consoles : { containerPort = local.console_port }],
      )
      mountPoints = [
        { sourceVolume = "config", containerPath = "/etc/ssm-gatewayd", readOnly = true },
        { sourceVolume = "state", containerPath = "/var/lib/ssm-gatewayd" },
        { sourceVolume = "tmp", containerPath = "/tmp" },
      ]
      linuxParameters        = { capabilities = { drop = ["ALL"] } }
      readonlyRootFilesystem = true
      logConfiguration       = local.logging
    },
  ]))
}

resource "aws_ecs_service" "this" {
  name                               = var.name
  cluster                            = aws_ecs_cluster.this.id
  task_definition                    = aws_ecs_task_definition.this.arn
  launch_type                        = "FARGATE"
  desired_count                      = var.replicas
  deployment_minimum_healthy_percent = 100
  deployment_maximum_percent         = 200
  health_check_grace_period_seconds  = 60
  wait_for_steady_state              = true

  deployment_circuit_breaker {
    enable   = true
    rollback = true
  }

  network_configuration {
    subnets         = var.task_subnet_ids
    security_groups = [aws_security_group.task.id]
  }

  load_balancer {
    target_group_arn = aws_lb_target_group.ssh.arn
    container_name   = "gateway"
    container_port   = local.ssh_port
  }

  dynamic "load_balancer" {
    for_each = aws_lb_target_group.console
    content {
      target_group_arn = load_balancer.value.arn
      container_name   = "gateway"
      container_port   = local.console_port
    }
  }

  # Tasks need these to start, though nothing above refers to them.
  depends_on = [
    aws_lb_listener.ssh,
    aws_lb_listener.console,
    aws_efs_mount_target.state,
    aws_efs_file_system_policy.state,
    aws_iam_role_policy.task,
    aws_iam_role_policy.execution,
    aws_iam_role_policy_attachment.execution,
    aws_vpc_security_group_egress_rule.task_to_aws,
    aws_vpc_security_group_egress_rule.task_to_state,
    aws_vpc_security_group_ingress_rule.state_from_task,
  ]
}
