{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "bundleguard.labels" . | fromYaml) $monitoring.labels }}
{{- $metadata := dict "name" "bundleguard" "namespace" .Release.Namespace "labels" $labels }}
{{- /* The files work as they are with no operator, so the values take the place of their defaults. */}}
{{- $defaultQuota := "vector(2147483648)" }}
{{- $quota := printf "vector(%s)" (include "bundleguard.etcdQuota" . | default "2147483648" | replace "none" "+Inf") }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "bundleguard.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ $monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if $monitoring.alerts.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace $defaultQuota $quota | fromYaml }}
{{- /* A relative link is dead in Alertmanager, so there is none unless the URL is absolute. */}}
{{- if regexMatch "^https?://" (toString $monitoring.alerts.runbookURL) }}
{{- range (first $rules.groups).rules }}
{{- with .annotations }}
{{- $_ := set . "runbook_url" (printf "%s#%s" $monitoring.alerts.runbookURL .runbook_section) }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bundleguard-dashboard
  namespace: {{ $monitoring.dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "bundleguard.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  bundleguard.json: |
    {{- .Files.Get "files/dashboard.json" | replace $defaultQuota $quota | trim | nindent 4 }}
{{- end }}
