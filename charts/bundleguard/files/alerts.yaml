groups:
  - name: bundleguard
    rules:
      # etcd's own figure if Prometheus has it, and otherwise the default quota of RKE2 and k3s.
      - record: bundleguard:etcd_quota:bytes
        expr: min(etcd_server_quota_backend_bytes > 0) or vector(2147483648)
      # The second is the same metric's name before Kubernetes 1.28.
      - record: bundleguard:etcd_size:bytes
        expr: max(apiserver_storage_size_bytes) or max(apiserver_storage_db_total_size_in_bytes)

      # Twice the default budget. A healthy rollout does not keep that up for a quarter of an hour.
      - alert: BundleguardObjectChurning
        expr: |-
          sum by (kind, object_namespace, object_name) (
            bundleguard_top_object_stored_bytes_per_second + bundleguard_top_object_avoided_bytes_per_second
          ) > 65536
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is being rewritten at {{ $value | humanize1024 }}B a second."
          runbook_url: "docs/runbook.md#an-object-is-churning"

      - alert: BundleguardObjectNearSizeLimit
        expr: sum by (kind, rule) (increase(bundleguard_size_warnings_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} that is close to the size limit was written ({{ $labels.rule }})."
          runbook_url: "docs/runbook.md#an-object-is-near-the-size-limit"

      - alert: BundleguardObjectOverSizeLimit
        expr: sum by (kind) (increase(bundleguard_rejections_total{rule="size-limit"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} was refused for its size, and is not being deployed."
          runbook_url: "docs/runbook.md#an-object-is-near-the-size-limit"

      - alert: BundleguardEtcdHeadingForQuota
        expr: predict_linear(bundleguard:etcd_size:bytes[15m], 3600) > bundleguard:etcd_quota:bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: At its present rate of growth, etcd reaches its quota within an hour.
          runbook_url: "docs/runbook.md#etcd-is-heading-for-its-quota"

      - alert: BundleguardEtcdNearQuota
        expr: bundleguard:etcd_size:bytes / bundleguard:etcd_quota:bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "etcd's file is at {{ $value | humanizePercentage }} of its quota."
          runbook_url: "docs/runbook.md#etcd-is-heading-for-its-quota"

      # Pending for longer than the window, so that one restart does not fire it.
      - alert: BundleguardBypassed
        expr: sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]bundleguard[.]internal"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot call the guard, and lets Fleet's writes through unchecked.
          runbook_url: "docs/runbook.md#the-guard-is-bypassed"

      - alert: BundleguardFailingOpen
        expr: sum by (reason) (rate(bundleguard_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The guard lets writes through without judging them ({{ $labels.reason }})."
          runbook_url: "docs/runbook.md#the-guard-is-bypassed"

      - alert: BundleguardDown
        expr: absent(bundleguard_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the guard answers Prometheus.
          runbook_url: "docs/runbook.md#the-guard-is-bypassed"

      - alert: BundleguardPaused
        expr: max(bundleguard_paused) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The guard has been paused for over two hours.
          runbook_url: "docs/runbook.md#pause-the-guard"

      - alert: BundleguardConfigStale
        expr: max(bundleguard_config_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The guard cannot use its new config. It runs on the last good one, and would not survive a restart.
          runbook_url: "docs/runbook.md#the-config-is-stale"

      # The guard and cert-manager both renew with 30 days left.
      - alert: BundleguardCertificateExpiring
        expr: min(bundleguard_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard's serving certificate has less than 14 days left. Once it expires, the API server skips the guard.
          runbook_url: "docs/runbook.md#the-certificate-is-expiring"
