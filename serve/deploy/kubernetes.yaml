# Two replicas of the image in Dockerfile. The claim "models" holds flowers/1, flowers/2 and so on.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flowers
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: flowers}
  template:
    metadata:
      labels: {app: flowers}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      # Longer than the delay below and the 25 s that open requests may then take.
      terminationGracePeriodSeconds: 35
      containers:
        - name: server
          image: tenon/serving
          # A pod still gets requests for a moment after it has been told to stop.
          args: [--shutdown_delay_seconds=5]
          env:
            - {name: MODEL_NAME, value: flowers}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          # The ports open only once the models are loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          # The server sizes its threads by this. During a swap it holds two versions.
          resources:
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: flowers
spec:
  selector: {app: flowers}
  ports:
    - {name: grpc, port: 8500}
    - {name: http, port: 8501}
