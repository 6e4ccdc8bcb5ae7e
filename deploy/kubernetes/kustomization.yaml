apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ssm-gatewayd
resources:
  - namespace.yaml
  - serviceaccount.yaml
  - claim.yaml
  - deployment.yaml
  - disruptionbudget.yaml
  - service.yaml
images:
  - name: ssm-gatewayd
    newName: registry.example.com/ssm-gatewayd
    newTag: your-version
# The generated name holds a hash of the file, so a change rolls the pods.
configMapGenerator:
  - name: ssm-gatewayd
    files: [gateway.yaml]
