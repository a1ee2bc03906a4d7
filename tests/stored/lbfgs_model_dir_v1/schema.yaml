version: 1
schema:
  labels: [y]
  features:
  - {name: user, kind: id}
  - {name: item, kind: id}
  - {name: seen, kind: ids}
  - name: price
    kind: number
    scale: standard
    center: 2.1666667
    spread: 1.2472191
    buckets: [2.5, 3.5]
