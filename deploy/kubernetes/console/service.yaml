apiVersion: v1
kind: Service
metadata:
  name: ssm-gatewayd
spec:
  ports:
    - {name: console, port: 443, targetPort: console} # the port of console.url
