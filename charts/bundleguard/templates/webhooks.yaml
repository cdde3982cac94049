{{- /*
There is no caBundle here: the guard or cert-manager fills it in, and an upgrade leaves alone what the chart never set.
Bundles and BundleDeployments have a hook each because webhook.namespaces selects them in different ways.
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
        {{- /* /mutate never changes a create. It gets those of Bundles so that the dry run of `status` can reach it. */}}
        operations: {{ and (eq .path "mutate") $deployments | ternary "[UPDATE]" "[CREATE, UPDATE]" }}
        scope: "*"
        resources:
          {{- range .resources }}
          - {{ . }}
          - {{ . }}/status
          {{- end }}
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

{{- range $path, $kind := dict "mutate" "MutatingWebhookConfiguration" "validate" "ValidatingWebhookConfiguration" }}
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
  {{- range list "bundles" "bundledeployments" }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" . "resources" (list .)) }}
  {{- end }}
  {{- if and (eq $path "validate") $.Values.webhook.watch }}
  {{- include "bundleguard.hook" (dict "root" $ "path" $path "name" "watched" "resources" $.Values.webhook.watch) }}
  {{- end }}
{{- end }}
