{{- /* Every right is for one named object. The guard has none on Fleet's objects: the API server sends it what it judges. */ -}}
apiVersion: v1
kind: ServiceAccount
{{ include "bundleguard.metadata" (list . "bundleguard") }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "bundleguard.metadata" (list . "bundleguard") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bundleguard-pause]
    verbs: [list, watch]
  {{- if eq .Values.certificates.source "self" }}
  # The Secret is made by server-side apply, for which create can be limited to a name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [bundleguard-ca]
    verbs: [list, watch, create, patch, update]
  {{- end }}
{{- $guard := list (dict "kind" "ServiceAccount" "name" "bundleguard" "namespace" .Release.Namespace) }}
{{- include "bundleguard.binding" (dict "root" . "kind" "Role" "name" "bundleguard" "subjects" $guard) }}
{{- if ne .Values.certificates.source "cert-manager" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundleguard
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [bundleguard]
    verbs: [list, watch, patch]
{{- include "bundleguard.binding" (dict "root" . "kind" "ClusterRole" "name" "bundleguard" "subjects" $guard) }}
{{- end }}
