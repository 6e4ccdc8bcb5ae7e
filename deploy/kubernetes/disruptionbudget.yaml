apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ssm-gatewayd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ssm-gatewayd
