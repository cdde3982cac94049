{{- /*
Helm takes away the guard's right to wake Fleet at the same moment as its pods, so an uninstall first creates and deletes
this ConfigMap. Every replica stops deferring for a minute when it appears, and the guard holds up its deletion until all
that is behind has been woken.
*/ -}}
apiVersion: v1
kind: ConfigMap
{{ include "bundleguard.metadata" (list . "bundleguard-uninstall") }}
    bundleguard.internal/uninstall: "true"
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded

{{- define "bundleguard.uninstallHook" }}
  - name: uninstall.validate.bundleguard.internal
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 30
    clientConfig:
      service:
        namespace: {{ .Release.Namespace | quote }}
        name: bundleguard
        port: 9443
        path: /uninstall
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], scope: Namespaced, resources: [configmaps]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector:
      matchLabels: {bundleguard.internal/uninstall: "true"}
{{- end }}
