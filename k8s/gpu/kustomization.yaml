# Scores on GPUs. Each worker pod has one GPU, which up to eight stream replicas share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: lexgan
    behavior: merge
    literals: [LEXGAN_DEVICE=gpu]
patches:
  - target: {kind: RayService}
    patch: |
      - {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/rayStartParams/num-cpus, value: "8"}
      - {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/image, value: lexgan-training}
      - op: replace
        path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          requests: {cpu: "8", memory: 20Gi}
          limits: {cpu: "9", memory: 20Gi, nvidia.com/gpu: "1"}
