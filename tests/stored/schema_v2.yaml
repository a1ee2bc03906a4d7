version: 2
schema:
  id_rule: 2
  labels: [y]
  features:
  - {name: tags, kind: ids, weights: counts, scale: log, spread: 6.5, whole_items: true}
