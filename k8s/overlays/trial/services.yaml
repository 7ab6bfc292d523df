apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  selector: {app.kubernetes.io/name: kafka}
  ports: [{port: 9092}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: kafka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: kafka
          image: apache/kafka:4.1.2
          envFrom: [{configMapRef: {name: kafka}}]
          volumeMounts: [{name: data, mountPath: /var/lib/kafka/data}]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe:
            tcpSocket: {port: 9092}
      volumes: [{name: data, persistentVolumeClaim: {claimName: kafka}}]
---
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  selector: {app.kubernetes.io/name: cache}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: cache}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cache}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: cache
          image: redis:8
          args: [--maxmemory, 256mb, --maxmemory-policy, allkeys-lru, --save, ""]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe:
            tcpSocket: {port: 6379}
---
apiVersion: v1
kind: Service
metadata:
  name: ray-state
spec:
  selector: {app.kubernetes.io/name: ray-state}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ray-state
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: ray-state}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ray-state}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: ray-state
          image: redis:8
          args: [--requirepass, $(PASSWORD), --save, ""]
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: ray-state, key: password}}}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe:
            tcpSocket: {port: 6379}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kafka
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
