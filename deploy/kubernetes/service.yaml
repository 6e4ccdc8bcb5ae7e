apiVersion: v1
kind: Service
metadata:
  name: ssm-gatewayd
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-attributes: load_balancing.cross_zone.enabled=true
    # The client's address is preserved rather than sent in a PROXY header, which
    # any pod in the balancer's subnets could forge. A draining pod is unhealthy,
    # and by default the balancer would cut its connections.
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: preserve_client_ip.enabled=true,target_health_state.unhealthy.connection_termination.enabled=false,deregistration_delay.timeout_seconds=390
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol: HTTP
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-port: "9090"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-path: /readyz
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval: "10"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold: "2"
spec:
  type: LoadBalancer
  loadBalancerClass: service.k8s.aws/nlb
  loadBalancerSourceRanges: [10.0.0.0/8]
  selector:
    app.kubernetes.io/name: ssm-gatewayd
  ports:
    - {name: ssh, port: 22, targetPort: ssh}
