# Prometheus alerts on `edgenavi coordinator metrics`. None fires on a fleet that is idle, paused or done, or on
# robots outside their --hours. There is none on a bundle's age, since an idle fleet's bundles grow old.
groups:
  - name: edgenavi
    rules:
      - alert: EdgenaviMetricsMissing
        expr: absent(edgenavi_run_readable)
        for: 10m
        annotations:
          summary: No run's metrics are arriving.

      - alert: EdgenaviRunUnreadable
        expr: edgenavi_run_readable == 0
        for: 5m
        annotations:
          summary: "{{ $labels.run }} cannot be read; `edgenavi coordinator status` says why."

      - alert: EdgenaviCoordinatorDown
        expr: >-
          edgenavi_coordinator_serving == 0
          unless ignoring (state) edgenavi_run_state{state=~"paused|done"} == 1
        for: 5m
        annotations:
          summary: No coordinator serves {{ $labels.run }}.

      - alert: EdgenaviBrokerLost
        expr: edgenavi_broker_connected == 0
        for: 5m
        annotations:
          summary: The coordinator of {{ $labels.run }} cannot reach its broker.

      # Training hours come round once a day. Wait longer if `--when` can keep your robots busy for longer.
      - alert: EdgenaviRunStalled
        expr: >-
          changes(edgenavi_rounds_total[1h]) == 0
          and ignoring (state) edgenavi_run_state{state=~"waiting|running"} == 1
          and edgenavi_broker_connected == 1
        for: 25h
        annotations:
          summary: "{{ $labels.run }} has work, but has closed no round for a day."

      # A robot that may not train still reports. Revoke one that is gone for good.
      - alert: EdgenaviRobotSilent
        expr: >-
          time() - edgenavi_robot_last_heard_timestamp_seconds > 24 * 3600
          and ignoring (robot) edgenavi_broker_connected == 1
          unless ignoring (robot, state) edgenavi_run_state{state="done"} == 1
        for: 10m
        annotations:
          summary: "{{ $labels.robot }} has not been heard for a day."

      # A rate over fewer demonstrations is mostly noise.
      - alert: EdgenaviRobotFailsAtHome
        expr: edgenavi_robot_success_ratio < 0.5 and edgenavi_robot_held_out_episodes >= 20
        for: 6h
        annotations:
          summary: "{{ $labels.robot }} fails most of its held-out demonstrations."

      - alert: EdgenaviRobotStandsOut
        expr: edgenavi_robot_concern == 1
        for: 10m
        annotations:
          summary: The updates of {{ $labels.robot }} often stand out; check its demonstrations.

      - alert: EdgenaviRobotFault
        expr: edgenavi_robot_fault == 1
        for: 30m
        annotations:
          summary: "{{ $labels.robot }} reports the fault {{ $labels.fault }}; see its log."
