# runbook_section is a heading of docs/runbook.md. Given monitoring.alerts.runbookURL, the chart makes a runbook_url of it.
groups:
  - name: bundleguard
    rules:
      # etcd's own figure if Prometheus has it, then the guard's, which is +Inf where there is no quota and outlasts an
      # outage of a day, and then the default, for which the chart puts etcd.quota.
      - record: bundleguard:etcd_quota:bytes
        expr: >-
          min(etcd_server_quota_backend_bytes > 0)
          or max(bundleguard_etcd_quota_bytes) or max(last_over_time(bundleguard_etcd_quota_bytes[1d]))
          or vector(2147483648)
      # The second is the same metric's name before Kubernetes 1.28.
      - record: bundleguard:etcd_size:bytes
        expr: max(apiserver_storage_size_bytes) or max(apiserver_storage_db_total_size_in_bytes)

      # A healthy rollout does not keep this up for a quarter of an hour. What is only avoidable is part of what is stored.
      - alert: BundleguardObjectChurning
        expr: |-
          sum by (kind, object_namespace, object_name) (
            bundleguard_top_object_stored_bytes_per_second + bundleguard_top_object_avoided_bytes_per_second
          ) > 65536
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is being rewritten at {{ $value | humanize1024 }}B a second."
          description: Run `bundleguard top`, which names the writer, the fields and any known remedy.
          runbook_section: an-object-is-churning

      - alert: BundleguardObjectNearSizeLimit
        expr: sum by (kind, rule) (increase(bundleguard_size_warnings_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} that is close to the size limit was written ({{ $labels.rule }})."
          description: Run `bundleguard audit --action warn --since 1h`, which names the object and its commit.
          runbook_section: an-object-is-near-the-size-limit

      - alert: BundleguardObjectOverSizeLimit
        expr: sum by (kind) (increase(bundleguard_rejections_total{rule="size-limit"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} was refused for its size, so that change did not take effect."
          description: Run `bundleguard audit --rule size-limit --since 1h -o wide`, which names the object, its commit and the ways out.
          runbook_section: an-object-is-near-the-size-limit

      - alert: BundleguardEtcdHeadingForQuota
        expr: predict_linear(bundleguard:etcd_size:bytes[15m], 3600) > bundleguard:etcd_quota:bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: At its present rate of growth, etcd reaches its quota within an hour.
          description: Run `bundleguard status`, which names the busiest resources and the command that finds their writer.
          runbook_section: etcd-is-heading-for-its-quota

      - alert: BundleguardEtcdNearQuota
        expr: bundleguard:etcd_size:bytes / bundleguard:etcd_quota:bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "etcd's file is at {{ $value | humanizePercentage }} of its quota."
          description: Run `bundleguard status` for the time left, and `bundleguard top --since 1w` to see when etcd grew. Only defragmentation shrinks the file.
          runbook_section: etcd-is-heading-for-its-quota

      # Pending for longer than the window, so that one restart does not fire it.
      - alert: BundleguardBypassed
        expr: sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]bundleguard[.]internal"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot call the guard, and lets Fleet's writes through unchecked.
          description: Run `bundleguard status`, and look at the guard's pods.
          runbook_section: the-guard-is-bypassed

      # With no configuration nothing is called, so no call fails.
      - alert: BundleguardNotRegistered
        expr: max by (hook) (bundleguard_webhook_registered) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook configuration for /{{ $labels.hook }} is gone or points elsewhere, so those writes pass unchecked."
          description: Run `bundleguard status`. `helm upgrade` puts the configurations back.
          runbook_section: the-guard-is-bypassed

      - alert: BundleguardFailingOpen
        expr: sum by (reason) (rate(bundleguard_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The guard lets writes through without judging them ({{ $labels.reason }})."
          description: Read the guard's log. For overload, give it more CPU or another replica.
          runbook_section: the-guard-is-bypassed

      - alert: BundleguardDown
        expr: absent(bundleguard_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the guard answers Prometheus.
          description: Run `bundleguard status`, and look at the guard's pods.
          runbook_section: the-guard-is-bypassed

      - alert: BundleguardStatusBehind
        expr: max by (kind) (bundleguard_behind_seconds) > scalar(max(bundleguard_max_delay_seconds))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }}'s status has been behind for {{ $value | humanizeDuration }}, which is longer than budget.maxDelay."
          description: Run `bundleguard status`, which names the objects and says why wakes fail.
          runbook_section: a-status-is-behind

      - alert: BundleguardCannotWake
        expr: min by (kind) (bundleguard_can_wake) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The guard cannot wake Fleet for further objects of kind {{ $labels.kind }}, so it does not defer them. A Bundle beyond its budget gets a 429, and other kinds pass."
          description: Run `bundleguard status`, which names the missing right or the limit that is reached.
          runbook_section: a-status-is-behind

      - alert: BundleguardPaused
        expr: max(bundleguard_paused) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The guard has been paused for over two hours.
          description: Run `bundleguard audit --action pause` to see who paused it and why, and `bundleguard resume` to end that.
          runbook_section: pause-the-guard

      - alert: BundleguardConfigStale
        expr: max(bundleguard_config_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The guard cannot use its new config. It runs on the last good one, and would not survive a restart.
          description: Run `bundleguard status`, which names the bad key, and correct it or roll back.
          runbook_section: the-config-is-stale

      # The guard and cert-manager both renew with 30 days left.
      - alert: BundleguardCertificateExpiring
        expr: min(bundleguard_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard's serving certificate has less than 14 days left. Once it expires, the API server skips the guard.
          description: Read the guard's log for why it was not renewed.
          runbook_section: the-certificate-is-expiring
