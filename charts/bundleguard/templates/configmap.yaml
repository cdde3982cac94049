apiVersion: v1
kind: ConfigMap
{{ include "bundleguard.metadata" (list . "bundleguard") }}
data:
  config.yaml: |
    {{- pick .Values "mode" "noop" "size" "budget" "totalBudget" "noise" "exempt" "namespaces" | toYaml | nindent 4 }}
