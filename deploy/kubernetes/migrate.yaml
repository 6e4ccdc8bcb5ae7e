# Copies a state volume into the bucket and signs it, for a gateway that was set up without one. It is
# not part of the kustomization: CHANGELOG.md says when to run it.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: ssm-gatewayd-migrate-
  namespace: ssm-gatewayd
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: ssm-gatewayd
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: registry.example.com/ssm-gatewayd:your-version
          args: [migrate]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/ssm-gatewayd, readOnly: true}
            - {name: state, mountPath: /var/lib/ssm-gatewayd}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: ssm-gatewayd}
              - secret:
                  name: ssm-gatewayd-host-key
                  items: [{key: host_key, path: host_key}]
        - name: state
          persistentVolumeClaim: {claimName: ssm-gatewayd}
