# A separate component, because it requires the Prometheus Operator, which a trial cluster may not have.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [monitor.yaml]
