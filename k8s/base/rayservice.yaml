apiVersion: ray.io/v1
kind: RayService
metadata:
  name: lexgan
spec:
  serveConfigV2: filled in from deploy/serve.yaml
  # The old cluster keeps consuming for this long after an upgrade, while the new one scales up.
  rayClusterDeletionDelaySeconds: 600
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: &container-security
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    # This Redis must not evict keys, so it is separate from the cache.
    gcsFaultToleranceOptions:
      redisAddress: ray-state:6379
      redisPassword:
        valueFrom:
          secretKeyRef: {name: ray-state, key: password}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: lexgan, app.kubernetes.io/component: head}
        spec:
          serviceAccountName: lexgan-head
          enableServiceLinks: false
          terminationGracePeriodSeconds: 90
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray
              image: lexgan-serving
              envFrom: &settings
                - configMapRef: {name: lexgan}
                - secretRef: {name: lexgan}
              env: &ray-options
                - {name: RAY_LOG_TO_STDERR, value: "1"}
                # Serve's Python proxy takes several times as much CPU time as the rest of a request.
                - {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
              securityContext: *container-security
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: {cpu: "1", memory: 3Gi}
                limits: {cpu: "2", memory: 3Gi}
              readinessProbe: &node-health
                httpGet: {path: /api/healthz, port: 52365}
                initialDelaySeconds: 10
                timeoutSeconds: 5
                failureThreshold: 10
              livenessProbe:
                <<: *node-health
                failureThreshold: 60
    workerGroupSpecs:
      - groupName: stream
        minReplicas: 1
        maxReplicas: 8
        # Each worker pod runs up to two stream replicas.
        rayStartParams: {num-cpus: "2"}
        template:
          metadata:
            labels: {app.kubernetes.io/part-of: lexgan, app.kubernetes.io/component: stream}
          spec:
            serviceAccountName: lexgan
            enableServiceLinks: false
            # Covers Ray's 30-second drain, plus 15 seconds for a replica to finish its batch.
            terminationGracePeriodSeconds: 90
            securityContext: *pod-security
            # A cluster with wrong settings never becomes ready, so it can't replace a working one. This is not
            # on the head, whose replacement must start at once, and it does not wait for the optional cache.
            initContainers:
              - name: prepare
                image: lexgan-serving
                command: [lexgan, prepare]
                envFrom: *settings
                env:
                  - {name: LEXGAN_REDIS_URL, value: ""}
                securityContext: *container-security
                resources:
                  requests: {cpu: 500m, memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
            containers:
              - name: ray
                image: lexgan-serving
                envFrom: *settings
                env: *ray-options
                securityContext: *container-security
                resources:
                  requests: {cpu: "2", memory: 3Gi}
                  limits: {cpu: "3", memory: 3Gi}
                # Probes Serve's proxy, not lexgan's /healthz, so that the API stays reachable in a broker outage.
                readinessProbe:
                  httpGet: {path: /-/healthz, port: 8000}
                  periodSeconds: 5
                  timeoutSeconds: 5
                  failureThreshold: 2
                livenessProbe:
                  <<: *node-health
                  failureThreshold: 60
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lexgan
spec:
  # An integer minAvailable, because maxUnavailable requires an owner with the scale subresource.
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [head, stream]}
