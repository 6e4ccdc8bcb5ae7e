apiVersion: v1
kind: Namespace
metadata:
  name: ssm-gatewayd
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # A rollout then waits until the load balancer uses each new pod.
    elbv2.k8s.aws/pod-readiness-gate-inject: enabled
