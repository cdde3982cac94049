apiVersion: v1
kind: Service
{{ include "bundleguard.metadata" (list . "bundleguard") }}
spec:
  selector:
    {{- include "bundleguard.selector" . | nindent 4 }}
  {{- /* These stay as they are when the pods' ports change, so that old and new pods can serve side by side. */}}
  ports:
    - {name: webhook, port: 9443, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
