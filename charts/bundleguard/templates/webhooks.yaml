{{- /*
There is no caBundle here: the guard or cert-manager fills it in, and an upgrade leaves alone what the chart never set.

Each call costs the API server time, so each write meets one hook: status goes to /mutate, and the rest to /validate.
BundleDeployments share a hook with Bundles, and so its connections, because a replica can wake a Bundle only through a
BundleDeployment that it has seen. They part only for webhook.namespaces, which selects the two in different ways.
*/}}
{{- define "bundleguard.hook" }}
{{- $root := .root }}
{{- $webhook := $root.Values.webhook }}
{{- $selector := $webhook.namespaceSelector | default dict | deepCopy }}
{{- $deployments := eq .name "bundledeployments" }}
{{- if and $webhook.namespaces (not $deployments) }}
{{- $named := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $webhook.namespaces }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $named) }}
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
        namespace: {{ $root.Release.Namespace | quote }}
        name: bundleguard
        port: 9443
        path: /{{ .path }}
    rules:
      - apiGroups: [fleet.cattle.io]
        apiVersions: ["*"]
        operations: {{ eq .path "mutate" | ternary "[UPDATE]" "[CREATE, UPDATE]" }}
        scope: "*"
        resources: {{ toJson .resources }}
    {{- with $selector }}
    namespaceSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- if and $webhook.namespaces $deployments }}
    objectSelector:
      matchExpressions:
        - {key: fleet.cattle.io/bundle-namespace, operator: In, values: {{ toJson $webhook.namespaces }}}
    {{- end }}
    {{- if $webhook.skipIdentical }}
    matchConditions:
      - {name: not-identical, expression: object != oldObject}
    {{- end }}
{{- end }}

{{- $fleet := .Files.Get "files/kinds.json" | fromJson }}
{{- $watched := list }}
{{- range .Values.webhook.watch }}
{{- $watched = append $watched . }}
{{- if not (has (print . "/status") $fleet.mutate) }}
{{- $watched = append $watched (print . "/status") }}
{{- end }}
{{- end }}

{{- range $path, $kind := dict "mutate" "MutatingWebhookConfiguration" "validate" "ValidatingWebhookConfiguration" }}
{{- $mutate := eq $path "mutate" }}
{{- $deployments := $mutate | ternary "bundledeployments/status" "bundledeployments" }}
{{- $bundles := without (get $fleet $path) $deployments }}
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
  {{- if $.Values.webhook.namespaces }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" "bundles" "resources" $bundles) }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" "bundledeployments" "resources" (list $deployments)) }}
  {{- else }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" "bundles" "resources" (append $bundles $deployments)) }}
  {{- end }}
  {{- if and (not $mutate) $watched }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" "watched" "resources" $watched) }}
  {{- end }}
{{- end }}
