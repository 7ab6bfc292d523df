# The Serve config for `serve deploy`, also embedded in the RayService. LEXGAN_* variables set all other options.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  log_level: WARNING
  enable_access_log: false
applications:
  - name: lexgan
    route_prefix: /
    import_path: lexgan_workers.serving.builder:build
    args:
      replicas: 1
      # The input topic's partition count and the cluster size also limit the replica count.
      max_replicas: 64
