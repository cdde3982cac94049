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
  # `top -o rules` adds to the installed config. The history and the Deployment answer while no pod does.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bundleguard, bundleguard-history]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [bundleguard]
    verbs: [get]
{{- include "bundleguard.binding" (dict "root" . "kind" "Role" "name" "bundleguard-reader" "subjects" .Values.access.readers) }}
---
# For status and snapshots. There is no right on Bundles here: to read one is to read its secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundleguard-reader
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [bundleguard]
    verbs: [get]
  - apiGroups: [k3s.cattle.io]
    resources: [etcdsnapshotfiles]
    verbs: [list]
{{- include "bundleguard.binding" (dict "root" . "kind" "ClusterRole" "name" "bundleguard-reader" "subjects" .Values.access.readers) }}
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
