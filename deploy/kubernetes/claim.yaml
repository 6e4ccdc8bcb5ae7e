# Shared, so that a host key that one replica has pinned binds them all.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ssm-gatewayd
spec:
  accessModes: [ReadWriteMany]
  storageClassName: efs
  resources:
    requests:
      storage: 20Gi
