resource "aws_lb" "this" {
  name                             = var.name
  load_balancer_type               = "network"
  internal                         = var.internal
  subnets                          = var.load_balancer_subnet_ids
  security_groups                  = [aws_security_group.load_balancer.id]
  enable_cross_zone_load_balancing = true
}

resource "aws_lb_target_group" "ssh" {
  name               = var.name
  vpc_id             = var.vpc_id
  target_type        = "ip"
  protocol           = "TCP"
  port               = local.ssh_port
  proxy_protocol_v2  = true
  preserve_client_ip = false # the gateway reads the header only from the balancer's addresses

  # Connections carry on for this long before ECS signals the task.
  deregistration_delay = 180

  # Not HTTP: the balancer sends its PROXY header with health checks too, and the
  # admin port does not read one.
  health_check {
    protocol            = "TCP"
    port                = local.admin_port
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "ssh" {
  load_balancer_arn = aws_lb.this.arn
  protocol          = "TCP"
  port              = 22
  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.ssh.arn
  }
}

resource "aws_security_group" "load_balancer" {
  name   = "${var.name}-load-balancer"
  vpc_id = var.vpc_id
}

resource "aws_security_group" "task" {
  name   = "${var.name}-task"
  vpc_id = var.vpc_id
}

resource "aws_vpc_security_group_ingress_rule" "load_balancer_from_clients" {
  for_each          = toset(var.client_cidrs)
  security_group_id = aws_security_group.load_balancer.id
  cidr_ipv4         = each.value
  ip_protocol       = "tcp"
  from_port         = 22
  to_port           = 22
}

resource "aws_vpc_security_group_egress_rule" "load_balancer_to_task" {
  for_each                     = local.task_ports
  security_group_id            = aws_security_group.load_balancer.id
  referenced_security_group_id = aws_security_group.task.id
  ip_protocol                  = "tcp"
  from_port                    = each.value
  to_port                      = each.value
}

# The gateway trusts the balancer's whole subnets. This is what keeps other hosts
# in them from forging a client's address.
resource "aws_vpc_security_group_ingress_rule" "task_from_load_balancer" {
  for_each                     = local.task_ports
  security_group_id            = aws_security_group.task.id
  referenced_security_group_id = aws_security_group.load_balancer.id
  ip_protocol                  = "tcp"
  from_port                    = each.value
  to_port                      = each.value
}

resource "aws_vpc_security_group_egress_rule" "task_to_aws" {
  security_group_id = aws_security_group.task.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}
