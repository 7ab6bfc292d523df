# Exposes serve.yaml to k8s/base as a ConfigMap, because a kustomization can't load files outside its directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: serve-config
    files: [serve.yaml]
    options:
      disableNameSuffixHash: true
      annotations:
        config.kubernetes.io/local-config: "true"
