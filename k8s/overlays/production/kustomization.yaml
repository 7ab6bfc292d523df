# Edit only this file for a production deployment. docs/deploying.md lists the two required Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lexgan
resources: [../../base]
# Add ../../gpu to score on GPUs.
components: [../../monitor]
images:
  - {name: lexgan-serving, newName: images.example.com/lexgan-serving, newTag: 0.1.0}
  - {name: lexgan-training, newName: images.example.com/lexgan-training, newTag: 0.1.0}
configMapGenerator:
  - name: lexgan
    behavior: merge
    literals:
      - LEXGAN_KAFKA_SERVERS=kafka.example.com:9093
      - LEXGAN_KAFKA_SECURITY=SASL_SSL
      - LEXGAN_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      - LEXGAN_KAFKA_USERNAME=lexgan
      # An empty URL disables the cache. LEXGAN_REDIS_URL in the lexgan Secret overrides it.
      - LEXGAN_REDIS_URL=
      - LEXGAN_MODEL_STORE=s3://example-bucket/lexgan?region=eu-west-1
      # Promotion refuses, and an alert reports, a model that flags more than this fraction of posts.
      - LEXGAN_MAX_FLAG_RATE=0.1
patches:
  # Both service accounts need access to the model store. This annotation grants an IAM role on Amazon EKS.
  - target: {kind: ServiceAccount, name: lexgan|lexgan-head}
    patch: |
      - {op: add, path: /metadata/annotations, value: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/lexgan"}}
  # kube-prometheus-stack selects only the PodMonitors that are labelled with its Helm release name.
  - target: {kind: PodMonitor}
    patch: |
      - {op: add, path: /metadata/labels, value: {release: kube-prometheus-stack}}
  - target: {kind: RayService}
    patch: |
      - {op: replace, path: /spec/rayClusterConfig/gcsFaultToleranceOptions/redisAddress, value: "ray-state.example.com:6379"}
      - {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas, value: 16}
