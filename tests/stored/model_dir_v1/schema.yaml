version: 1
schema:
  labels: [y]
  group: user
  features:
  - {name: user, kind: id, table: user}
  - {name: item, kind: id}
  - {name: seen, kind: ids, table: user}
  - name: price
    kind: number
    scale: standard
    center: 2.1666667
    spread: 1.2472191
    buckets: [2.5, 3.5]
