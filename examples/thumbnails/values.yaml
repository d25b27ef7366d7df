image: debian:12-slim

resources:
  requests:
    memory: 64Mi
