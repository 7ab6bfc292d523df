apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lexgan
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The KubeRay operator calls Ray's dashboard and Serve's proxy.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - {port: 8265}
        - {port: 8000}
    # Add this label to the namespaces of your ingress controller, Prometheus and API clients.
    - from:
        - namespaceSelector:
            matchLabels: {lexgan/client: "true"}
      ports:
        - {port: 8000}
