rule_files: [../../../../charts/bundleguard/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a loop that two replicas share and mostly hold back, beside a rollout that ends
    interval: 1m
    input_series:
      - series: 'bundleguard_top_object_stored_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="loop",pod="a"}'
        values: 10240x30
      - series: 'bundleguard_top_object_avoided_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="loop",pod="a"}'
        values: 40960x30
      - series: 'bundleguard_top_object_stored_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="loop",pod="b"}'
        values: 10240x30
      - series: 'bundleguard_top_object_avoided_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="loop",pod="b"}'
        values: 40960x30
      - series: 'bundleguard_top_object_stored_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="rollout",pod="a"}'
        values: 900000x10 0x20
      - series: 'bundleguard_top_object_avoided_bytes_per_second{kind="Bundle",object_namespace="fleet-default",object_name="rollout",pod="a"}'
        values: 0x30
      # In observe mode. It would pass the threshold only if its avoidable bytes were counted twice.
      - series: 'bundleguard_top_object_stored_bytes_per_second{kind="Bundle",object_namespace="fleet-local",object_name="observed",pod="a"}'
        values: 40960x30
      - series: 'bundleguard_top_object_avoidable_bytes_per_second{kind="Bundle",object_namespace="fleet-local",object_name="observed",pod="a"}'
        values: 40960x30
      - series: 'bundleguard_top_object_avoided_bytes_per_second{kind="Bundle",object_namespace="fleet-local",object_name="observed",pod="a"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: BundleguardObjectChurning}
      - eval_time: 20m
        alertname: BundleguardObjectChurning
        exp_alerts:
          - exp_labels: {severity: warning, kind: Bundle, object_namespace: fleet-default, object_name: loop}
            exp_annotations:
              summary: "Bundle fleet-default/loop is being rewritten at 100kiB a second."
              description: Run `bundleguard top`, which names the writer, the fields and any known remedy.
              runbook_section: an-object-is-churning

  - name: one large write, and refusals for the budget before one for size
    interval: 1m
    input_series:
      - series: 'bundleguard_size_warnings_total{kind="Bundle",rule="size-warning"}'
        values: 0x5 1x60
      - series: 'bundleguard_rejections_total{kind="Bundle",rule="churn-budget"}'
        values: 0+10x60
      - series: 'bundleguard_rejections_total{kind="Bundle",rule="size-limit"}'
        values: 0x20 1x40
    alert_rule_test:
      - {eval_time: 4m, alertname: BundleguardObjectNearSizeLimit}
      - eval_time: 7m
        alertname: BundleguardObjectNearSizeLimit
        exp_alerts:
          - exp_labels: {severity: warning, kind: Bundle, rule: size-warning}
            exp_annotations:
              summary: "A Bundle that is close to the size limit was written (size-warning)."
              description: Run `bundleguard audit --action warn --since 1h`, which names the object and its commit.
              runbook_section: an-object-is-near-the-size-limit
      - {eval_time: 40m, alertname: BundleguardObjectNearSizeLimit}
      - {eval_time: 15m, alertname: BundleguardObjectOverSizeLimit}
      - eval_time: 22m
        alertname: BundleguardObjectOverSizeLimit
        exp_alerts:
          - exp_labels: {severity: warning, kind: Bundle}
            exp_annotations:
              summary: "A Bundle was refused for its size, so that change did not take effect."
              description: Run `bundleguard audit --rule size-limit --since 1h -o wide`, which names the object, its commit and the ways out.
              runbook_section: an-object-is-near-the-size-limit

  - name: etcd is steady for 20 minutes, and then grows by 50 MB a minute
    interval: 1m
    input_series:
      - series: 'apiserver_storage_size_bytes{instance="a"}'
        values: 100000000x20 150000000+50000000x40
      - series: 'apiserver_storage_size_bytes{instance="b"}'
        values: 100000000x60
    alert_rule_test:
      - {eval_time: 20m, alertname: BundleguardEtcdHeadingForQuota}
      - eval_time: 38m
        alertname: BundleguardEtcdHeadingForQuota
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "At its present rate of growth, etcd reaches its quota within an hour."
              description: Run `bundleguard status`, which names the busiest resources and the command that finds their writer.
              runbook_section: etcd-is-heading-for-its-quota
      - {eval_time: 38m, alertname: BundleguardEtcdNearQuota}
      - eval_time: 56m
        alertname: BundleguardEtcdNearQuota
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "etcd's file is at 88.48% of its quota."
              description: Run `bundleguard status` for the time left, and `bundleguard top --since 1w` to see when etcd grew. Only defragmentation shrinks the file.
              runbook_section: etcd-is-heading-for-its-quota

  - name: a datastore with no quota never nears it, even once the guard is down
    interval: 1m
    input_series:
      - series: 'apiserver_storage_size_bytes'
        values: 3000000000+10000000x60
      - series: 'bundleguard_etcd_quota_bytes'
        values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf stale
    alert_rule_test:
      - {eval_time: 8m, alertname: BundleguardEtcdHeadingForQuota}
      - {eval_time: 8m, alertname: BundleguardEtcdNearQuota}
      - {eval_time: 55m, alertname: BundleguardEtcdHeadingForQuota}
      - {eval_time: 55m, alertname: BundleguardEtcdNearQuota}

  - name: a raised quota is taken from etcd
    interval: 1m
    input_series:
      - series: 'apiserver_storage_size_bytes'
        values: 3000000000x30
      - series: 'etcd_server_quota_backend_bytes'
        values: 8589934592x30
    alert_rule_test:
      - {eval_time: 25m, alertname: BundleguardEtcdHeadingForQuota}
      - {eval_time: 25m, alertname: BundleguardEtcdNearQuota}

  - name: a restart, another webhook's failures, and then a guard that stays out of reach
    interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_fail_open_count{name="bundles.mutate.bundleguard.internal"}'
        values: 0 0 40x27 50+10x30
      - series: 'apiserver_admission_webhook_fail_open_count{name="rancher.cattle.io"}'
        values: 0+10x60
    alert_rule_test:
      - {eval_time: 5m, alertname: BundleguardBypassed}
      - {eval_time: 25m, alertname: BundleguardBypassed}
      - eval_time: 45m
        alertname: BundleguardBypassed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The API server cannot call the guard, and lets Fleet's writes through unchecked."
              description: Run `bundleguard status`, and look at the guard's pods.
              runbook_section: the-guard-is-bypassed

  - name: one panic, and lasting overload
    interval: 1m
    input_series:
      - series: 'bundleguard_errors_total{reason="panic"}'
        values: 0 1x30
      - series: 'bundleguard_errors_total{reason="overload"}'
        values: 0+5x30
    alert_rule_test:
      - {eval_time: 5m, alertname: BundleguardFailingOpen}
      - eval_time: 15m
        alertname: BundleguardFailingOpen
        exp_alerts:
          - exp_labels: {severity: warning, reason: overload}
            exp_annotations:
              summary: "The guard lets writes through without judging them (overload)."
              description: Read the guard's log. For overload, give it more CPU or another replica.
              runbook_section: the-guard-is-bypassed

  - name: the guard goes away
    interval: 1m
    input_series:
      - series: 'bundleguard_build_info'
        values: 1x20 stale
    alert_rule_test:
      - {eval_time: 25m, alertname: BundleguardDown}
      - eval_time: 35m
        alertname: BundleguardDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No replica of the guard answers Prometheus."
              description: Run `bundleguard status`, and look at the guard's pods.
              runbook_section: the-guard-is-bypassed

  - name: a pause of half an hour, and then one that is forgotten
    interval: 1m
    input_series:
      - series: 'bundleguard_paused'
        values: 1x30 0x30 1x130
    alert_rule_test:
      - {eval_time: 150m, alertname: BundleguardPaused}
      - eval_time: 190m
        alertname: BundleguardPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The guard has been paused for over two hours."
              description: Run `bundleguard audit --action pause` to see who paused it and why, and `bundleguard resume` to end that.
              runbook_section: pause-the-guard

  - name: one of two replicas cannot reload
    interval: 1m
    input_series:
      - series: 'bundleguard_config_stale{pod="a"}'
        values: 0x10 1x10
      - series: 'bundleguard_config_stale{pod="b"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 12m, alertname: BundleguardConfigStale}
      - eval_time: 18m
        alertname: BundleguardConfigStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The guard cannot use its new config. It runs on the last good one, and would not survive a restart."
              description: Run `bundleguard status`, which names the bad key, and correct it or roll back.
              runbook_section: the-config-is-stale

  - name: a certificate that has 14 days and 20 minutes left
    interval: 1m
    input_series:
      - series: 'bundleguard_certificate_expiry_timestamp_seconds'
        values: 1210800x60
    alert_rule_test:
      - {eval_time: 30m, alertname: BundleguardCertificateExpiring}
      - eval_time: 40m
        alertname: BundleguardCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The guard's serving certificate has less than 14 days left. Once it expires, the API server skips the guard."
              description: Read the guard's log for why it was not renewed.
              runbook_section: the-certificate-is-expiring

  - name: one configuration is replaced within a minute, and the other is deleted
    interval: 1m
    input_series:
      - series: 'bundleguard_webhook_registered{hook="validate"}'
        values: 1x5 0 1x20
      - series: 'bundleguard_webhook_registered{hook="mutate"}'
        values: 1x10 0x15
    alert_rule_test:
      - {eval_time: 12m, alertname: BundleguardNotRegistered}
      - eval_time: 20m
        alertname: BundleguardNotRegistered
        exp_alerts:
          - exp_labels: {severity: warning, hook: mutate}
            exp_annotations:
              summary: "The webhook configuration for /mutate is gone or points elsewhere, so those writes pass unchecked."
              description: Run `bundleguard status`. `helm upgrade` puts the configurations back.
              runbook_section: the-guard-is-bypassed

  - name: a long rollout within maxDelay, and then wakes that keep failing on one replica
    interval: 1m
    input_series:
      - series: 'bundleguard_max_delay_seconds{pod="a"}'
        values: 120x40
      - series: 'bundleguard_behind_seconds{kind="Bundle",pod="a"}'
        values: 110x19 0+60x20
      - series: 'bundleguard_can_wake{kind="Bundle",pod="a"}'
        values: 1x20 0x20
      - series: 'bundleguard_can_wake{kind="Bundle",pod="b"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 19m, alertname: BundleguardStatusBehind}
      - eval_time: 30m
        alertname: BundleguardStatusBehind
        exp_alerts:
          - exp_labels: {severity: warning, kind: Bundle}
            exp_annotations:
              summary: "A Bundle's status has been behind for 10m 0s, which is longer than budget.maxDelay."
              description: Run `bundleguard status`, which names the objects and says why wakes fail.
              runbook_section: a-status-is-behind
      - {eval_time: 25m, alertname: BundleguardCannotWake}
      - eval_time: 35m
        alertname: BundleguardCannotWake
        exp_alerts:
          - exp_labels: {severity: warning, kind: Bundle}
            exp_annotations:
              summary: "The guard cannot wake Fleet for further objects of kind Bundle, so it does not defer them. A Bundle beyond its budget gets a 429, and other kinds pass."
              description: Run `bundleguard status`, which names the missing right or the limit that is reached.
              runbook_section: a-status-is-behind
