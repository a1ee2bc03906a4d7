version: 1
schema:
  entities: [LOC, PER]
  words: true
  features:
  - {name: tokens, kind: sequence}
  - {name: pairs, kind: sequence}
