image:
  registry: registry.example.com
  tag: ""
port: 9100
collectors:
  - cpu
  - meminfo
