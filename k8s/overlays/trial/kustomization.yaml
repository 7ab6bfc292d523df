# The full stack for a single-node cluster without a GPU, such as kind.
# Kafka has one broker and no replication, so don't use this overlay in production.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lexgan
resources:
  - ../../base
  - ../../../deploy/kafka
  - services.yaml
images:
  - {name: lexgan-serving, newTag: trial}
  - {name: lexgan-training, newTag: trial}
configMapGenerator:
  - name: lexgan
    behavior: merge
    literals:
      - LEXGAN_KAFKA_SERVERS=kafka:9092
      - LEXGAN_REDIS_URL=redis://cache:6379
      - LEXGAN_MODEL_STORE=/var/lib/lexgan/store
patches:
  - target: {kind: RayService}
    patch: |
      - {op: add, path: /spec/rayClusterConfig/headGroupSpec/template/spec/volumes, value: &volumes [{name: store, persistentVolumeClaim: {claimName: store}}]}
      - {op: add, path: /spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/volumeMounts, value: &mounts [{name: store, mountPath: /var/lib/lexgan}]}
      - {op: add, path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/volumes, value: *volumes}
      - {op: add, path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/initContainers/0/volumeMounts, value: *mounts}
      - {op: add, path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/volumeMounts, value: *mounts}
      - {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas, value: 2}
  - target: {kind: RayJob}
    patch: |
      - {op: add, path: /spec/rayClusterSpec/headGroupSpec/template/spec/volumes, value: &volumes [{name: store, persistentVolumeClaim: {claimName: store}}]}
      - {op: add, path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/volumeMounts, value: &mounts [{name: store, mountPath: /var/lib/lexgan}]}
      - {op: add, path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/volumes, value: *volumes}
      - {op: add, path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/volumeMounts, value: *mounts}
      - {op: remove, path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu}
