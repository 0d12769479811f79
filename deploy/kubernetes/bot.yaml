# The channels, the scheduler and the gateway.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chital-bot
  namespace: chital
spec:
  replicas: 1
  strategy:
    type: Recreate # a new pod stands by while the old one leads, so a rolling update would wait for ever
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: chital
      app.kubernetes.io/component: bot
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false # only workers make pods
      enableServiceLinks: false # the Service would set CHITAL_PORT to a URL
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: chital
          image: chital
          args: [chital, run, --no-worker]
          env:
            - {name: CHITAL_SECRETS_DIR, value: /etc/chital/secrets}
            - {name: CHITAL_CONFIG, value: /etc/chital/config/config.yaml}
          envFrom:
            - configMapRef: {name: chital}
          ports:
            - {name: http, containerPort: 2026}
          startupProbe: # a migration may take a while
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/chital/secrets, readOnly: true}
            - {name: config, mountPath: /etc/chital/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: home, mountPath: /home/chital}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: chital-data}}
        - {name: secrets, secret: {secretName: chital, defaultMode: 0440}}
        - {name: config, configMap: {name: chital-config}}
        - {name: tmp, emptyDir: {}}
        - {name: home, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: chital
  namespace: chital
spec:
  selector:
    app.kubernetes.io/name: chital
    app.kubernetes.io/component: bot
  ports:
    - {name: http, port: 2026, targetPort: http}
