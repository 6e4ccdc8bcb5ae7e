apiVersion: apps/v1
kind: Deployment
metadata:
  name: ssm-gatewayd
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: ssm-gatewayd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ssm-gatewayd
    spec:
      serviceAccountName: ssm-gatewayd
      # drain_delay plus drain_timeout, and time to end the SSM sessions.
      terminationGracePeriodSeconds: 390
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          # While a zone is down, two replicas in one are better than one.
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ssm-gatewayd
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: ssm-gatewayd
          ports:
            - {name: ssh, containerPort: 2222}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6 # a restart ends every connection
          resources:
            # A node that runs short evicts the pods that use more than they asked for, with their unsent
            # recordings. So these cover limits.memory, and limits.spool plus recordings.spool.
            requests: {cpu: 250m, memory: 1Gi, ephemeral-storage: 4Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/ssm-gatewayd, readOnly: true}
            - {name: state, mountPath: /var/lib/ssm-gatewayd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: ssm-gatewayd}
              - secret:
                  name: ssm-gatewayd-host-key
                  items: [{key: host_key, path: host_key}]
              - secret:
                  name: ssm-gatewayd-sso
                  optional: true
        - name: state
          emptyDir: {} # holds only records on their way to the bucket
        - name: tmp
          emptyDir: {}
