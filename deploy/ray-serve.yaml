# Legato on Ray Serve: serve run deploy/ray-serve.yaml
#
# Give every node LEGATO_DATABASE_URL (PostgreSQL) and LEGATO_API_KEYS in its environment.
# Ray shows this file in its dashboard, so keep secrets out of it.

proxy_location: EveryNode
http_options:
  host: 127.0.0.1  # 0.0.0.0 to serve other machines; Legato then refuses requests unless it has keys
  port: 8300

applications:
  - name: legato
    route_prefix: /
    import_path: legato.server.cluster:application
    args:  # Legato's settings, as in legato.toml
      synthesis:
        workers: 2  # the same as num_cpus: Ray counts CPUs, but does not confine a replica to them
      limits:
        # Ray queues whatever a client does not read, so the length of the text is the bound on that.
        text_characters: 20000
    deployments:
      - name: Legato
        ray_actor_options:
          num_cpus: 2
        max_ongoing_requests: 1000  # an open socket counts as a request
        autoscaling_config:
          min_replicas: 2
          max_replicas: 8
          # Below what a replica admits with a local voice, so that more start before any refuses.
          # With only remote voices, use 100 or more.
          target_ongoing_requests: 8
          upscale_delay_s: 5
          downscale_delay_s: 600
        health_check_period_s: 5
        health_check_timeout_s: 15
        graceful_shutdown_timeout_s: 30
        logging_config:
          enable_access_log: false  # paths hold conversation ids
