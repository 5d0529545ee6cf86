groups:
  - name: kube-interlock
    rules:
      - alert: KubeInterlockDown
        expr: absent(kube_interlock_registered)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of kube-interlock is running.
          description: Drains are unguarded, new pods get no sleep, and a held pod stays as it is. Restore the guard, or run `kubectl interlock uninstall`.
      - alert: KubeInterlockBypassed
        expr: max without (instance, pod) (kube_interlock_self_test_success) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The API server does not reach kube-interlock.
          description: The webhook fails open, so maintenance is unguarded. Check the route from the API server to port 8443 of the guard's pods, and run `kubectl interlock check`.
      - alert: KubeInterlockNotRegistered
        expr: max without (instance, pod) (kube_interlock_registered) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: kube-interlock cannot keep its webhook configurations.
          description: They were deleted, or something keeps rewriting them. Read the guard's log, and apply its manifests again.
      - alert: KubeInterlockNoLeader
        expr: max without (instance, pod) (kube_interlock_leader) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No replica of kube-interlock leads.
          description: Repairs and retirements have stopped, and a hooked Machine stays held. Check that the guard may update Leases in its namespace.
      - alert: KubeInterlockViewStale
        expr: kube_interlock_view_age_seconds > 180 or kube_interlock_view_gaps > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A replica of kube-interlock cannot see all of the cluster.
          description: Rules that need what it misses answer `unknown`. Its log names the watch and the cause.
      - alert: KubeInterlockPodsHeld
        expr: kube_interlock_pods_held > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: kube-interlock has kept pods withdrawn or detached for 30 minutes without a break.
          description: A drain is probably stuck. `kubectl interlock check` lists the holds.
      - alert: KubeInterlockCertificateExpiring
        expr: (kube_interlock_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The certificate of kube-interlock expires within a week.
          description: Its renewal is overdue. Once it expires the API server bypasses the guard.
      - alert: KubeInterlockConfigRefused
        expr: kube_interlock_config_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: kube-interlock refused an edit of its configuration.
          description: Running replicas keep the old one, but a new replica cannot start. The log names the key.
      - alert: KubeInterlockInternalErrors
        expr: |
          increase(kube_interlock_internal_errors_total[15m]) > 0
          or (kube_interlock_internal_errors_total > 0 unless kube_interlock_internal_errors_total offset 15m)
        labels:
          severity: warning
        annotations:
          summary: A fault in kube-interlock let a request through unjudged.
          description: The guard's log holds the error.
      - alert: KubeInterlockShedding
        expr: rate(kube_interlock_reviews_shed_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: kube-interlock keeps reaching a limit on concurrent reviews.
          description: Raise `limits` in its configuration, or add a replica.
