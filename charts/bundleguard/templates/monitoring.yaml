{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "bundleguard.labels" . | fromYaml) $monitoring.labels }}
{{- $metadata := dict "name" "bundleguard" "namespace" .Release.Namespace "labels" $labels }}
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
{{- /* The file works as it is in a Prometheus with no operator, so the values take the place of its defaults. */}}
{{- $quota := printf "vector(%s)" (include "bundleguard.bytes" $monitoring.alerts.etcdQuota) }}
{{- $runbook := printf "%s#" $monitoring.alerts.runbookURL | toJson | trimSuffix "\"" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "vector(2147483648)" $quota | replace "\"docs/runbook.md#" $runbook | trim | nindent 2 }}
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
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
