{{/*
Every object is named bundleguard, whatever the release. A cluster can have only one guard, since two would each spend
the whole budget, and with fixed names Helm refuses the second.
*/}}

{{- define "bundleguard.selector" -}}
app.kubernetes.io/name: bundleguard
{{- end }}

{{- define "bundleguard.labels" -}}
{{ include "bundleguard.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object. Takes the root and a name. */}}
{{- define "bundleguard.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ last . }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "bundleguard.labels" $root | nindent 4 }}
{{- end }}

{{- define "bundleguard.mode" -}}
{{ .Values.mode | default "enforce" }}
{{- end }}

{{- define "bundleguard.image" -}}
{{- $image := .Values.image }}
{{- $name := $image.repository }}
{{- $registry := dig "cattle" "systemDefaultRegistry" "" (.Values.global | default dict) }}
{{- if and $registry (not (regexMatch "^[^/]*[.:][^/]*/" $name)) }}
{{- $name = printf "%s/%s" (trimSuffix "/" $registry) (trimPrefix "localhost/" $name) }}
{{- end }}
{{- /* toJson spells out a tag that YAML took for a number, which toString would give an exponent. */}}
{{- $name }}:{{ $image.tag | default .Chart.AppVersion | toJson | trimAll "\"" | replace "+" "_" }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* A Kubernetes quantity in bytes. The schema has checked its form. */}}
{{- define "bundleguard.bytes" -}}
{{- if kindIs "string" . }}
{{- $units := dict "" 1 "k" 1000 "M" 1000000 "G" 1000000000 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 }}
{{- $number := regexFind "^[0-9.]+" . }}
{{- mulf (float64 $number) (get $units (trimPrefix $number .)) | int64 }}
{{- else }}
{{- int64 . }}
{{- end }}
{{- end }}

{{/* The Secret that holds the serving certificate, or nothing when the guard keeps its own CA. */}}
{{- define "bundleguard.certificateSecret" -}}
{{- if eq .Values.certificates.source "cert-manager" -}}
bundleguard-tls
{{- else if eq .Values.certificates.source "secret" }}
{{- required "certificates.source is secret, so certificates.secretName must name a Secret with tls.crt, tls.key and ca.crt" .Values.certificates.secretName }}
{{- end }}
{{- end }}

{{/* Binds the Role or ClusterRole of that kind and name to the subjects, if there are any. */}}
{{- define "bundleguard.binding" }}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "bundleguard.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  {{- /* The list is replaced whole, so a default that the API server filled in would show as drift. */}}
  {{- range .subjects }}
  - {{ merge (dict) . (eq .kind "ServiceAccount" | ternary dict (dict "apiGroup" "rbac.authorization.k8s.io")) | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
etcd's quota in bytes, none, or nothing if the values do not say. monitoring.alerts.etcdQuota counts once it differs
from its default.
*/}}
{{- define "bundleguard.etcdQuota" -}}
{{- $older := include "bundleguard.bytes" .Values.monitoring.alerts.etcdQuota }}
{{- with (.Values.etcd).quota }}
{{- if eq (toString .) "none" }}none{{ else }}{{ include "bundleguard.bytes" . }}{{ end }}
{{- else }}
{{- ne $older "2147483648" | ternary $older "" }}
{{- end }}
{{- end }}
