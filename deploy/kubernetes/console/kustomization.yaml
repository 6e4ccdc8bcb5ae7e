# Opens the web console on the load balancer's port 443. The pods end TLS, with the secret ssm-gatewayd-console.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
  - path: service.yaml
