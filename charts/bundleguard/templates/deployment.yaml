{{- $persistence := .Values.audit.persistence }}
{{- $secret := include "bundleguard.certificateSecret" . }}
{{- $replicas := int .Values.replicas }}
{{- if and $persistence.enabled (gt $replicas 1) }}
{{- fail "audit.persistence needs replicas: 1, since the audit file has one writer; with more replicas, collect the pods' logs" }}
{{- end }}
{{- if and .Values.clientAuth.names (not .Values.clientAuth.caConfigMap) }}
{{- fail "clientAuth.names needs clientAuth.caConfigMap: anyone can put a name in a certificate" }}
{{- end }}
{{- if ne (values .Values.ports | toStrings | uniq | len) 3 }}
{{- fail "ports.webhook, ports.metrics and ports.admin must all differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "bundleguard.metadata" (list . "bundleguard") }}
spec:
  replicas: {{ $replicas }}
  revisionHistoryLimit: 3
  {{- /* Recreate is spelled as a rolling update, since an upgrade cannot always change a strategy's type. */}}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if or $persistence.enabled .Values.hostNetwork }}
      # The old pod holds the volume or the host's ports, so it goes first.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      {{- include "bundleguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "bundleguard.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: bundleguard
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      tolerations:
        - {key: cattle.io/os, operator: Equal, value: linux, effect: NoSchedule}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "bundleguard.selector" . | nindent 14 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: bundleguard
          image: {{ include "bundleguard.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:{{ .Values.ports.webhook }}
            - --metrics-listen=:{{ .Values.ports.metrics }}
            - --admin-listen=127.0.0.1:{{ .Values.ports.admin }}
            - --config=/etc/bundleguard/config/config.yaml
            - --namespace={{ .Release.Namespace }}
            - --replicas={{ $replicas }}
            # Time for the Service to stop sending calls here. The image has no shell for a preStop hook.
            - --shutdown-delay=5s
            {{- if $secret }}
            - --cert-dir=/etc/bundleguard/tls
            {{- end }}
            {{- if eq .Values.certificates.source "secret" }}
            - --ca-file=/etc/bundleguard/tls/ca.crt
            {{- end }}
            {{- if ne .Values.certificates.source "cert-manager" }}
            - --ca-overlap={{ .Values.certificates.overlap }}
            {{- end }}
            {{- if .Values.clientAuth.caConfigMap }}
            - --client-ca-file=/etc/bundleguard/client-ca/ca.crt
            {{- range .Values.clientAuth.names }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $persistence.enabled }}
            - --audit-file=/var/lib/bundleguard/audit.jsonl
            {{- end }}
          {{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
          env:
            # 9/16 of the limit. The binary's own pages come on top, and so does a burst that outruns the collector.
            - name: GOMEMLIMIT
              value: "{{ div (mul (include "bundleguard.bytes" .) 9) (mul 16 1048576) }}MiB"
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}, protocol: TCP}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}, protocol: TCP}
            # On loopback. The commands reach it through a port-forward.
            - {name: admin, containerPort: {{ .Values.ports.admin }}, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/bundleguard/config, readOnly: true}
            {{- if $secret }}
            - {name: tls, mountPath: /etc/bundleguard/tls, readOnly: true}
            {{- end }}
            {{- if .Values.clientAuth.caConfigMap }}
            - {name: client-ca, mountPath: /etc/bundleguard/client-ca, readOnly: true}
            {{- end }}
            {{- if $persistence.enabled }}
            - {name: audit, mountPath: /var/lib/bundleguard}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: bundleguard}
        {{- with $secret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.clientAuth.caConfigMap }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- if $persistence.enabled }}
        - name: audit
          persistentVolumeClaim: {claimName: {{ $persistence.existingClaim | default "bundleguard-audit" | quote }}}
        {{- end }}
