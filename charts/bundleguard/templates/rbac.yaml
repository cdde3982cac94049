{{- /* Every right but those to wake, to create Events, to read /metrics and to list nodes is for one named object.
The API server sends the guard what it judges. */ -}}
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
    resourceNames: [bundleguard-pause, bundleguard-uninstall]
    verbs: [list, watch]
  # Its time of creation tells a pause of this install from one that an earlier install left.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [bundleguard]
    verbs: [get]
  # The names of what is behind, the audit's kept records and the history. Each is made by server-side apply, for which
  # create can be limited to a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bundleguard-behind, bundleguard-audit, bundleguard-history]
    verbs: [get, list, watch, create, patch]
  {{- if eq .Values.certificates.source "self" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [bundleguard-ca]
    verbs: [list, watch, create, patch, update]
  {{- end }}
{{- $guard := list (dict "kind" "ServiceAccount" "name" "bundleguard" "namespace" .Release.Namespace) }}
{{- include "bundleguard.binding" (dict "root" . "kind" "Role" "name" "bundleguard" "subjects" $guard) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundleguard
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
rules:
  # A wake touches a timestamp in one of these.
  - apiGroups: [fleet.cattle.io]
    resources: {{ toJson (.Files.Get "files/kinds.json" | fromJson).resources.wake }}
    verbs: [patch]
  # A size refusal or warning is told on the GitRepo or HelmOp, in whichever namespace that is.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The history takes etcd's size from here, and which resources are busy when it grows.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  {{- $quota := include "bundleguard.etcdQuota" . }}
  {{- if and (contains "+k3s" .Capabilities.KubeVersion.Version) (has $quota (list "" "none")) }}
  # k3s with no etcd node keeps its objects in SQLite or SQL, which have no quota.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [bundleguard]
    verbs: [list, watch{{ if ne .Values.certificates.source "cert-manager" }}, patch{{ end }}]
{{- include "bundleguard.binding" (dict "root" . "kind" "ClusterRole" "name" "bundleguard" "subjects" $guard) }}
