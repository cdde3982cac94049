{{- /*
A config that the guard refuses would crash the next pod, long after Helm has reported success, so values.schema.json
checks it. A schema cannot compare two entries of a list, which leaves this one check.
*/ -}}
{{- $declared := list }}
{{- range $entry := .Values.kinds }}
{{- range list $entry.kind $entry.resource }}
{{- $name := print ($entry.group | default "") "/" . }}
{{- if has $name $declared }}
{{- fail (printf "kinds[].kind: %q: it is declared twice; merge the two entries" $entry.kind) }}
{{- end }}
{{- $declared = append $declared $name }}
{{- end }}
{{- end }}

{{- /* Keys that are not in use are left out, so that the pods of the release before can read the config during an upgrade. */}}
{{- $config := pick .Values "noop" "size" "budget" "totalBudget" "noise" "exempt" "namespaces" | deepCopy }}
{{- $_ := set $config "mode" (include "bundleguard.mode" .) }}
{{- if eq (($config.noop).commits | toString) "pass" }}
{{- $_ := unset $config.noop "commits" }}
{{- end }}
{{- with .Values.kinds }}
{{- $_ := set $config "kinds" . }}
{{- end }}
{{- with include "bundleguard.etcdQuota" . }}
{{- $_ := set $config "etcd" (dict "quota" .) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "bundleguard.metadata" (list . "bundleguard") }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
