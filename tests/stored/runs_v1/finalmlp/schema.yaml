version: 2
schema:
  id_rule: 2
  labels: [click]
  group: user
  features:
  - {name: user, kind: id, table: user}
  - {name: item, kind: id}
  - {name: seen, kind: ids, table: user}
  - {name: flag, kind: id}
  - {name: day, kind: id}
  - name: price
    kind: number
    scale: standard
    center: 3.7233334
    spread: 2.4484599
    buckets: [0.58, 0.85, 1.07, 1.08, 1.19, 1.65, 2.39, 2.55, 2.67, 2.87, 4.71, 5.18, 6.01, 6.45, 8.36]
