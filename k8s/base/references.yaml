# The fields of KubeRay's resources that reference the settings ConfigMap. Kustomize writes the hashed name
# into them, so a change to a setting triggers an upgrade.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: RayService, path: spec/rayClusterConfig/workerGroupSpecs/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
