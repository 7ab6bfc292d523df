apiVersion: v1
kind: Namespace
metadata:
  name: lexgan
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# This service account has no RBAC permissions.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lexgan
automountServiceAccountToken: false
---
# KubeRay binds this service account to the Role that Ray's autoscaler requires.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lexgan-head
