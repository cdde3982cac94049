{{- /*
There is no caBundle here: the guard or cert-manager fills it in, and an upgrade leaves alone what the chart never set.

Each call costs the API server time, so each write meets one hook: /mutate if the answer may be a patch, and otherwise
/validate. Only a Bundle's new commit label meets both, so that /validate still judges what is stored.

BundleDeployments share a hook with Bundles, and so its connections, because a replica can wake a Bundle only through a
BundleDeployment that it has seen. They part only for webhook.namespaces, which selects the two in different ways.
*/}}

{{- /* One hook. in and notIn list namespaces, condition is a match condition, and always sends every request. */}}
{{- define "bundleguard.hook" }}
{{- $webhook := .root.Values.webhook }}
{{- $selector := $webhook.namespaceSelector | default dict | deepCopy }}
{{- range $operator, $names := dict "In" .in "NotIn" .notIn }}
{{- if $names }}
{{- $named := dict "key" "kubernetes.io/metadata.name" "operator" $operator "values" $names }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $named) }}
{{- end }}
{{- end }}
  - name: {{ .name }}.{{ .path }}.bundleguard.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: {{ $webhook.timeoutSeconds }}
    {{- if eq .path "mutate" }}
    reinvocationPolicy: Never
    {{- end }}
    clientConfig:
      service:
        namespace: {{ .root.Release.Namespace | quote }}
        name: bundleguard
        port: 9443
        path: /{{ .path }}
    rules:
      {{- $operations := eq .path "mutate" | ternary (list "UPDATE") (list "CREATE" "UPDATE") }}
      {{- range .rules | default (list (dict "group" "fleet.cattle.io" "operations" $operations "resources" .resources)) }}
      - apiGroups: [{{ quote .group }}]
        apiVersions: ["*"]
        operations: {{ toJson .operations }}
        scope: "*"
        resources: {{ toJson .resources }}
      {{- end }}
    {{- with $selector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- with .workspaces }}
    objectSelector:
      matchExpressions:
        - {key: fleet.cattle.io/bundle-namespace, operator: In, values: {{ toJson . }}}
    {{- end }}
    {{- if .condition }}
    matchConditions:
      - {name: only-the-commit, expression: {{ quote .condition }}}
    {{- else if and $webhook.skipIdentical (not .always) }}
    matchConditions:
      - {name: not-identical, expression: object != oldObject}
    {{- end }}
{{- end }}

{{- $table := .Files.Get "files/kinds.json" | fromJson }}
{{- $workspaces := .Values.webhook.namespaces }}

{{- $watched := list }}
{{- range .Values.webhook.watch }}
{{- $watched = append $watched . }}
{{- if not (has (print . "/status") $table.resources.mutate) }}
{{- $watched = append $watched (print . "/status") }}
{{- end }}
{{- end }}

{{- /* The namespaces whose own noop.commits is absorb, and those where it is pass. */}}
{{- $commits := dict "absorb" list "pass" list }}
{{- range $name, $own := .Values.namespaces }}
{{- $setting := (($own).noop).commits }}
{{- if and $setting (or (not $workspaces) (has $name $workspaces)) }}
{{- $_ := set $commits $setting (append (get $commits $setting) $name) }}
{{- end }}
{{- end }}
{{- $absorbAll := eq ((.Values.noop).commits | toString) "absorb" }}

{{- /*
The rules for declared kinds, by hook. Each request is an operation, a resource, whether it may be patched, and whether
it may be refused. A test holds these to the guard's own table.
*/}}
{{- $declared := dict "mutate" list "validate" list }}
{{- range $kind := .Values.kinds }}
{{- $paths := concat ($kind.noise | default list) ($kind.unordered | default list) }}
{{- $sized := ($kind.size).limit }}
{{- $judged := or $sized $kind.updates }}
{{- $requests := list (list "CREATE" $kind.resource false (or $sized $kind.creates)) (list "UPDATE" $kind.resource $paths $judged) }}
{{- if $kind.group }}
{{- $requests = append $requests (list "UPDATE" (print $kind.resource "/status") (contains "\"status." (toJson $paths)) $judged) }}
{{- end }}
{{- $requests = append $requests (list "DELETE" $kind.resource false $kind.creates) }}
{{- range $requests }}
{{- $path := index . 2 | empty | ternary "validate" "mutate" }}
{{- if or (index . 2) (index . 3) }}
{{- $rule := dict "group" ($kind.group | default "") "operations" (list (index . 0)) "resources" (list (index . 1)) }}
{{- $_ := set $declared $path (append (get $declared $path) $rule) }}
{{- end }}
{{- end }}
{{- end }}

{{- range $path, $kind := dict "mutate" "MutatingWebhookConfiguration" "validate" "ValidatingWebhookConfiguration" }}
{{- $mutate := eq $path "mutate" }}
{{- $hook := dict "root" $ "path" $path }}
{{- $deployments := $mutate | ternary "bundledeployments/status" "bundledeployments" }}
{{- $bundles := without (get $table.resources $path) $deployments }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: bundleguard
  labels:
    {{- include "bundleguard.labels" $ | nindent 4 }}
  {{- if eq $.Values.certificates.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/bundleguard
  {{- end }}
webhooks:
  {{- if $workspaces }}
  {{- include "bundleguard.hook" (merge (dict "name" "bundles" "resources" $bundles "in" $workspaces) $hook) }}
  {{- include "bundleguard.hook" (merge (dict "name" "bundledeployments" "resources" (list $deployments) "workspaces" $workspaces) $hook) }}
  {{- else }}
  {{- include "bundleguard.hook" (merge (dict "name" "bundles" "resources" (append $bundles $deployments)) $hook) }}
  {{- end }}
  {{- if and (not $mutate) $watched }}
  {{- include "bundleguard.hook" (merge (dict "name" "watched" "resources" $watched "in" $workspaces) $hook) }}
  {{- end }}
  {{- if and $mutate (or $absorbAll $commits.absorb) }}
  {{- $where := $absorbAll | ternary (dict "in" $workspaces "notIn" $commits.pass) (dict "in" $commits.absorb) }}
  {{- include "bundleguard.hook" (merge (dict "name" "commits" "resources" (list "bundles") "condition" $table.relabel) $where $hook) }}
  {{- end }}
  {{- with get $declared $path }}
  {{- include "bundleguard.hook" (merge (dict "name" "kinds" "rules" . "notIn" (list "kube-system" $.Release.Namespace | uniq)) $hook) }}
  {{- end }}
  {{- if not $mutate }}
  {{- /* Deletes are always allowed. They tell the guard that a size refusal could cost a moved workload. */}}
  {{- $deletes := list (dict "group" "fleet.cattle.io" "operations" (list "DELETE") "resources" (list "bundles")) }}
  {{- include "bundleguard.hook" (merge (dict "name" "deletes" "rules" $deletes "in" $workspaces "always" true) $hook) }}
  {{- include "bundleguard.uninstallHook" $ }}
  {{- end }}
{{- end }}
