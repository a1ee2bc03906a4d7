version: 2
schema:
  id_rule: 2
  labels: [y]
  features:
  - {name: id, kind: id}
