apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 600
      template:
        spec:
          serviceAccountName: start-retraining
          restartPolicy: Never
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: kubectl
              image: alpine/kubectl:1.34.1
              command: [sh, /script/start-retraining.sh]
              volumeMounts:
                - {name: script, mountPath: /script}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 50m, memory: 256Mi}
                limits: {cpu: 500m, memory: 256Mi}
          volumes:
            - name: script
              configMap: {name: start-retraining}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: start-retraining
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: start-retraining
rules:
  - {apiGroups: [ray.io], resources: [rayjobs], resourceNames: [retrain-template], verbs: [get]}
  - {apiGroups: [ray.io], resources: [rayjobs], resourceNames: [retrain], verbs: [get, list, watch, delete]}
  # RBAC can't restrict the create verb by resourceNames.
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: start-retraining
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: start-retraining}
subjects:
  - {kind: ServiceAccount, name: start-retraining}
