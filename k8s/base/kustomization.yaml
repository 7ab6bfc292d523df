apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lexgan
resources:
  - ../../deploy
  - namespace.yaml
  - rayservice.yaml
  - rayjob.yaml
  - cronjob.yaml
  - network.yaml
configMapGenerator:
  - name: lexgan
  - name: start-retraining
    files: [start-retraining.sh]
configurations: [references.yaml]
replacements:
  - source: {kind: ConfigMap, name: serve-config, fieldPath: "data.[serve.yaml]"}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
