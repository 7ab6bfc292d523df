# The trial overlay and the Compose file share the broker configuration in one-node.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: kafka
    envs: [one-node.env]
