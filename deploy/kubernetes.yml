# Needs your image, a Redis, a PostgreSQL database and a Secret. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: foreview}
spec:
  replicas: 2
  selector: {matchLabels: {app: foreview}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {app: foreview}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      # Otherwise the Service below sets FOREVIEW_PORT to a URL, and the replica cannot start.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: foreview
          image: registry.example.com/foreview:0.3.0
          # Goes on serving while load balancers notice that the pod is stopping.
          args: [serve, --drain-s, "10"]
          # Named apart, so that a pod without it fails to start instead of using a folder of its own.
          env:
            - name: FOREVIEW_DATABASE
              valueFrom: {secretKeyRef: {name: foreview, key: FOREVIEW_DATABASE}}
          envFrom: [{secretRef: {name: foreview}}]
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          resources:
            # No CPU limit: a throttled worker stalls every post in its queue.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: foreview}
spec:
  selector: {app: foreview}
  ports: [{name: http, port: 8000, targetPort: http}]
