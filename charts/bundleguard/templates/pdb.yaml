{{- /* With one replica a budget would either mean nothing or block the draining of its node. */}}
{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "bundleguard.metadata" (list . "bundleguard") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bundleguard.selector" . | nindent 6 }}
{{- end }}
