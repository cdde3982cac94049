{{- if eq .Values.certificates.source "cert-manager" }}
{{- if not .Values.certificates.issuerRef }}
{{- /* A self-signed leaf would be its own CA, and the caBundle would run ahead of the mounted Secret at each renewal. */}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "bundleguard.metadata" (list . "bundleguard-root") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "bundleguard.metadata" (list . "bundleguard-root") }}
spec:
  secretName: bundleguard-root
  isCA: true
  commonName: bundleguard CA
  duration: 87600h0m0s
  # With the same key and name, a renewed CA still vouches for the leaf that is being served.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: bundleguard-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "bundleguard.metadata" (list . "bundleguard") }}
spec:
  ca: {secretName: bundleguard-root}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "bundleguard.metadata" (list . "bundleguard") }}
spec:
  secretName: {{ include "bundleguard.certificateSecret" . }}
  dnsNames: [bundleguard.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "kind" "Issuer" "name" "bundleguard") | toJson }}
{{- end }}
