apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ssm-gatewayd
resources:
  - namespace.yaml
  - serviceaccount.yaml
  - deployment.yaml
  - disruptionbudget.yaml
  - service.yaml
# For the web console, uncomment this, and `console` in gateway.yaml.
# components: [console]
images:
  - name: ssm-gatewayd
    newName: registry.example.com/ssm-gatewayd
    newTag: your-version
# With a fixed name, a change reaches the running pods, and cuts nobody off.
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: ssm-gatewayd
    files: [gateway.yaml]
