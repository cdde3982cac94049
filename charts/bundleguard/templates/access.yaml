{{- /* Roles for people. They are bound only to the subjects in the values. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "bundleguard.metadata" (list . "bundleguard-reader") }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
{{- include "bundleguard.binding" (dict "root" . "kind" "Role" "name" "bundleguard-reader" "subjects" .Values.access.readers) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "bundleguard.metadata" (list . "bundleguard-pauser") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bundleguard-pause]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
{{- include "bundleguard.binding" (dict "root" . "kind" "Role" "name" "bundleguard-pauser" "subjects" .Values.access.pausers) }}
