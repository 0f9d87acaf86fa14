# Prometheus alerting rules. For the Prometheus Operator, they are the spec of a PrometheusRule.
groups:
  - name: marline
    rules:
      - alert: MarlineHasNoLeader
        expr: (sum(marline_leader) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Marline process is at work, so no change to a Secret is followed.
      - alert: MarlineRotationIsStuck
        expr: max by (group, kind) (marline_oldest_change_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: A change to a source has not reached a {{ $labels.kind }} for five minutes.
          description: "`marline graph` shows what is behind, and why."
      - alert: MarlineRotationIsHeld
        expr: max(marline_held_rotations) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} resources keep their old login, because the new one could not be published."
          description: The `Synced` condition of each names the obstacle, as does a `RotationHeld` event.
      - alert: MarlinePublishedValueIsDead
        expr: max(marline_dead_published_values) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} resources no longer accept the login that their readers have."
          description: The `Published` condition of each names the cause. Mend that, or put the old value back.
      - alert: MarlineObjectsAreFailing
        expr: sum by (group, kind, reason) (marline_failing_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects report {{ $labels.reason }}."
      - alert: MarlineReferencesAreBroken
        expr: sum by (group, kind) (marline_broken_references) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} references of {{ $labels.kind }} objects do not resolve."
          description: Each is a Warning event on its object.
      - alert: MarlineIsFallingBehind
        expr: sum by (group, kind) (marline_queue_depth) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects are waiting for a reconcile."
