# A suspended template. The CronJob creates an unsuspended copy for each run.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: retrain-template
spec:
  suspend: true
  entrypoint: lexgan retrain --workers 2
  shutdownAfterJobFinishes: true
  activeDeadlineSeconds: 21600
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata: &labels
          labels: {app.kubernetes.io/part-of: lexgan, app.kubernetes.io/component: retraining}
        spec:
          <<: &pod
            serviceAccountName: lexgan
            enableServiceLinks: false
            securityContext:
              runAsNonRoot: true
              runAsUser: 1000
              fsGroup: 1000
              seccompProfile: {type: RuntimeDefault}
          containers:
            - <<: &container
                name: ray
                image: lexgan-training
                envFrom:
                  - configMapRef: {name: lexgan}
                  - secretRef: {name: lexgan}
                securityContext: &container-security
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: training
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        template:
          metadata: *labels
          spec:
            <<: *pod
            containers:
              - <<: *container
                resources:
                  requests: {cpu: "1", memory: 3Gi}
                  limits: {cpu: "2", memory: 3Gi, nvidia.com/gpu: "1"}
  # The submitter pod remains after the Ray cluster is deleted, and its log holds the job's output.
  submitterPodTemplate:
    metadata: *labels
    spec:
      <<: *pod
      restartPolicy: Never
      containers:
        - name: submitter
          image: lexgan-serving
          securityContext: *container-security
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
