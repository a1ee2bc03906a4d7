version: 2
schema:
  id_rule: 2
  labels: [y]
  texts: [text]
  features:
  - {name: shop, kind: id}
