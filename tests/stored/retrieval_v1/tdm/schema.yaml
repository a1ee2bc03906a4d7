version: 2
schema:
  id_rule: 2
  events: [user, item, time]
  features:
  - {name: item, kind: id, table: item}
  - {name: genre, kind: id, table: item}
  - {name: (tree), kind: id, table: (tree)}
