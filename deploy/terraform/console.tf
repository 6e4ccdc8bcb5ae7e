# The balancer ends TLS, and sends plain HTTP behind a PROXY header. Nothing here exists without var.console.
resource "aws_lb_target_group" "console" {
  count              = length(local.consoles)
  name_prefix        = "web-" # var.name may take all of a name's 32 characters
  tags               = { Name = "${var.name}-console" }
  vpc_id             = var.vpc_id
  target_type        = "ip"
  protocol           = "TCP"
  port               = local.console_port
  proxy_protocol_v2  = true # without it, the gateway would believe a client's own X-Forwarded-For
  preserve_client_ip = false

  deregistration_delay = aws_lb_target_group.ssh.deregistration_delay

  # By TCP, for the same reason as SSH's.
  health_check {
    protocol            = "TCP"
    port                = local.admin_port
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

# No ALPN policy: the balancer would pass HTTP/2 on as it is, to a port that expects HTTP/1.
resource "aws_lb_listener" "console" {
  count             = length(local.consoles)
  load_balancer_arn = aws_lb.this.arn
  protocol          = "TLS"
  port              = local.console_url_port
  certificate_arn   = var.console.certificate_arn
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-Res-2021-06"
  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.console[0].arn
  }
}

resource "aws_vpc_security_group_ingress_rule" "load_balancer_from_browsers" {
  for_each          = toset(var.console == null ? [] : var.console.client_cidrs)
  security_group_id = aws_security_group.load_balancer.id
  cidr_ipv4         = each.value
  ip_protocol       = "tcp"
  from_port         = local.console_url_port
  to_port           = local.console_url_port
}
