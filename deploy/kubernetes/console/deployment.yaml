apiVersion: apps/v1
kind: Deployment
metadata:
  name: ssm-gatewayd
spec:
  template:
    spec:
      containers:
        - name: gateway
          ports:
            - {name: console, containerPort: 8443}
          volumeMounts:
            # A whole folder, since a renewed certificate would not reach a subPath.
            - {name: console-tls, mountPath: /etc/ssm-gatewayd-console, readOnly: true}
      volumes:
        - name: console-tls
          secret:
            secretName: ssm-gatewayd-console
            defaultMode: 0440
